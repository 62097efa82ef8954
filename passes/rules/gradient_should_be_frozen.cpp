#include "passes/rules/rules.h"
#include "passes/rules/untrained.h"

namespace torchvet::rules {
namespace {

void run(PassManager& passes, Findings& findings) {
  const auto trains = [&](const ModuleTensor& tensor) {
    return tensor.is_trainable() && passes.settings().declares_frozen(tensor) &&
           tensor.optimized.value_or(true) && judge(tensor, passes).reach == Reach::Flows;
  };
  if (Finding* finding = report_together(passes, findings, trains, "gets", "get",
                                         " a gradient in spite of --frozen")) {
    finding->fix = "call .requires_grad_(False)";
  }
}

}  // namespace

const Rule kShouldBeFrozen{
    {"gradient/should-be-frozen", Level::Error,
     "A parameter that `--frozen` names gets a gradient.",
     R"md(An optimizer that is given `model.parameters()` will change it, and pretrained weights that were
meant to stay are lost.

Flagged:

```python
# in __init__
self.backbone, self.head = nn.Linear(8, 8), nn.Linear(8, 4)
self.backbone.requires_grad = False  # an attribute that nothing reads
# in forward(self, x)
return self.head(self.backbone(x))
# afterwards
report = torchvet.check(model, x, frozen="backbone.*")
```

Instead:

```python
# in __init__
self.backbone, self.head = nn.Linear(8, 8), nn.Linear(8, 4)
self.backbone.requires_grad_(False)
# in forward(self, x)
return self.head(self.backbone(x))
# afterwards
report = torchvet.check(model, x, frozen="backbone.*")
```

Quiet if no gradient reaches the parameter, as under `torch.no_grad()`, or if the optimizer that
was given does not have it.)md"},
    run,
    Subject::Training};

}  // namespace torchvet::rules

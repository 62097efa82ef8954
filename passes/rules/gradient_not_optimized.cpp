#include "passes/rules/rules.h"
#include "passes/rules/untrained.h"

namespace torchvet::rules {
namespace {

void run(PassManager& passes, Findings& findings) {
  const auto is_left_out = [&](const ModuleTensor& tensor) {
    return !tensor.optimized.value_or(true) && is_meant_to_train(tensor, passes.settings()) &&
           judge(tensor, passes).reach == Reach::Flows;
  };
  if (Finding* finding = report_together(passes, findings, is_left_out, "gets a gradient but is",
                                         "get gradients but are", " in no optimizer")) {
    finding->fix = "build the optimizer from model.parameters() once the model is complete";
  }
}

}  // namespace

const Rule kNotOptimized{
    {"gradient/not-optimized", Level::Error, "A trainable parameter is in no optimizer.",
     R"md(An optimizer keeps the parameters that it was built with. One that is added later, or that no
group lists, gets a gradient at every step and never changes.

Flagged:

```python
# in __init__
self.head = nn.Linear(8, 4)
# in forward(self, x)
return self.head(x)
# afterwards
optimizer = torch.optim.Adam(model.parameters())
model.head = nn.Linear(8, 10)  # too late for the optimizer
report = torchvet.check(model, x, optimizer=optimizer)
```

Instead:

```python
# in __init__
self.head = nn.Linear(8, 4)
# in forward(self, x)
return self.head(x)
# afterwards
model.head = nn.Linear(8, 10)
optimizer = torch.optim.Adam(model.parameters())
report = torchvet.check(model, x, optimizer=optimizer)
```

Quiet unless the check is given the optimizer, or several, and for the parameters that `frozen=`
names.)md"},
    run,
    Subject::Training};

}  // namespace torchvet::rules

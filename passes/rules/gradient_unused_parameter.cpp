#include "passes/rules/rules.h"
#include "passes/rules/untrained.h"

namespace torchvet::rules {
namespace {

void run(PassManager& passes, Findings& findings) {
  report_untrained(Reach::None, passes, findings, [&](const TensorGroup& group, Finding& finding) {
    finding.message = group.sentence("reaches", "reach") + " no output and will never train";
    finding.fix = group.node == nullptr ? "use it in forward, or remove it"
                                        : "use the result of this line, or remove the parameter";
    if (group.node == nullptr && passes.graph().capture == Capture::Trace) {
      finding.notes.emplace_back("a trace also loses a parameter that is read through .data");
    }
  });
}

}  // namespace

const Rule kUnusedParameter{
    {"gradient/unused-parameter", Level::Error, "No output depends on a trainable parameter.",
     R"md(Its layer is never called, or its result is dropped. The parameter keeps its initial value, the
model is not the one that was meant, and DistributedDataParallel stops with an error.

Flagged:

```python
# in __init__
self.mix, self.head = nn.Linear(8, 8), nn.Linear(8, 4)
# in forward(self, x)
hidden = torch.tanh(self.mix(x))
return self.head(x)  # `hidden` is dropped
```

Instead:

```python
# in __init__
self.mix, self.head = nn.Linear(8, 8), nn.Linear(8, 4)
# in forward(self, x)
hidden = torch.tanh(self.mix(x))
return self.head(hidden)
```

Quiet for tied weights of which one name is read, and for a parameter that a scripted model
reads only in the mode (train or eval) that it was not saved in. An export on the meta device
loses ties, so there it is quiet for a parameter with the shape of one that is read. For a live
model whose Python picks its layers by data or by chance, it is a warning, and a note if other
layers of the same list train.)md"},
    run,
    Subject::Training};

}  // namespace torchvet::rules

#include "passes/rules/grouping.h"
#include "passes/rules/rules.h"

namespace torchvet::rules {
namespace {

void run(PassManager& passes, Findings& findings) {
  Range found;
  const auto is_corrupt = [&](const ModuleTensor& tensor) {
    const size_t index = &tensor - passes.graph().tensors.data();
    if (!passes.constants().is_corrupt(index)) return false;
    found |= passes.constants().saved(index)->range;
    return true;
  };
  if (Finding* finding = report_together(passes, findings, is_corrupt, "holds", "hold", " ")) {
    finding->message += !found.nan ? "infinity" : found.has_inf() ? "NaN or infinity" : "NaN";
    finding->fix = "go back to a checkpoint from before it appeared, or initialise the tensor";
  }
}

}  // namespace

const Rule kNanState{
    {"nan/state", Level::Error, "A saved weight or buffer holds NaN or infinity.",
     R"md(Every result that reads it is spoiled from the first step. The model was saved after training
had diverged, a tensor from `torch.empty` was never filled, or an initial value was computed
wrongly.

Flagged:

```python
# in __init__
self.head = nn.Linear(8, 4)
self.scale = nn.Parameter(torch.arange(4.0).log())  # starts with log(0)
# in forward(self, x)
return self.head(x) * self.scale
```

Instead:

```python
# in __init__
self.head = nn.Linear(8, 4)
self.scale = nn.Parameter(torch.arange(1.0, 5.0).log())
# in forward(self, x)
return self.head(x) * self.scale
```

Quiet for an infinity in a buffer, such as a mask or the start of a running minimum, unless the
buffer is a running statistic of a normalisation layer. All such tensors make one finding.)md"},
    run};

}  // namespace torchvet::rules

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
     R"(The model was saved after training had diverged, or a tensor from `torch.empty` was never filled.

```python
self.weight = nn.Parameter(torch.empty(8, 8))
nn.init.xavier_uniform_(self.weight)
```

All such tensors make one finding. Quiet for an infinity in a buffer, such as a mask or the start of
a running minimum, unless the buffer is a running statistic of a normalisation layer.)"},
    run};

}  // namespace torchvet::rules

#include "passes/rules/grouping.h"
#include "passes/rules/rules.h"

namespace torchvet::rules {
namespace {

void run(PassManager& passes, Findings& findings) {
  TensorGroup corrupt{nullptr};
  Range found;
  for (size_t i = 0; i < passes.graph().tensors.size(); ++i) {
    const auto& saved = passes.constants().saved(i);
    if (!saved || !passes.constants().is_corrupt(i)) continue;
    const ModuleTensor& tensor = passes.graph().tensors[i];
    if (corrupt.node == nullptr) corrupt.node = passes.first_use(*tensor.value);
    corrupt.names.push_back(tensor.names[0]);
    found |= saved->range;
  }
  if (corrupt.names.empty()) return;
  const char* what = !found.nan ? " infinity" : found.has_inf() ? " NaN or infinity" : " NaN";
  Finding& finding =
      findings.certain(corrupt.node, corrupt.sentence("holds", "hold") + what).finding;
  finding.tensors = corrupt.names;
  finding.fix = "go back to a checkpoint from before it appeared, or initialise the tensor";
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

#include "passes/rules/grouping.h"
#include "passes/rules/rules.h"

namespace torchvet::rules {
namespace {

void run(PassManager& passes, Findings& findings) {
  // Buffers are copied into one flat tensor before they are sent, which gaps do not hinder.
  const auto is_refused = [](const ModuleTensor& tensor) {
    const bool is_parameter = tensor.kind == ModuleTensor::Kind::Parameter;
    return tensor.is_registered() &&
           (is_parameter ? !tensor.storage.is_dense : tensor.storage.layout != "strided");
  };
  if (Finding* finding =
          report_together(passes, findings, is_refused, "is", "are",
                          " sparse or not dense, which distributed collectives refuse")) {
    finding->fix = "register .to_dense() or .contiguous() of it";
  }
}

}  // namespace

const Rule kLayout{
    {"device/layout", Level::Warning, "Registered state is sparse or not dense.",
     R"md(DistributedDataParallel broadcasts every parameter and buffer. It stops at a sparse one, or at
one with gaps between its elements, with "Tensors must be CUDA and dense", and names no tensor.

Flagged:

```python
# in __init__
self.weight = nn.Parameter(torch.randn(8, 8)[:, ::2])  # has gaps
# in forward(self, x)
return x @ self.weight
```

Instead:

```python
# in __init__
self.weight = nn.Parameter(torch.randn(8, 8)[:, ::2].contiguous())
# in forward(self, x)
return x @ self.weight
```

Quiet for transposed and channels-last tensors, which are dense, and for an expanded buffer.)md"},
    run};

}  // namespace torchvet::rules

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
     R"(DistributedDataParallel then stops with "Tensors must be CUDA and dense", and names no tensor.

```python
self.register_buffer("adjacency", adjacency.to_sparse())
self.weight = nn.Parameter(table[:, ::2])                # has gaps
self.weight = nn.Parameter(table[:, ::2].contiguous())
```

Quiet for transposed and channels-last tensors, which are dense, and for an expanded buffer.)"},
    run};

}  // namespace torchvet::rules

#include "passes/rules/grouping.h"
#include "passes/rules/rules.h"

namespace torchvet::rules {
namespace {

void run(PassManager& passes, Findings& findings) {
  const std::string main = main_device(passes.graph());
  const auto is_elsewhere = [&](const ModuleTensor& tensor) {
    return tensor.is_registered() && !tensor.storage.device.empty() &&
           tensor.storage.device != main;
  };
  if (Finding* finding = report_together(passes, findings, is_elsewhere, "is", "are",
                                         " not on " + main + " with the rest of the model")) {
    finding->fix = "call model.to(device) once the model is complete";
  }
}

}  // namespace

const Rule kMixedDevices{
    {"device/mixed", Level::Warning, "Parameters and buffers lie on several devices.",
     R"md(A layer that is added after `model.to(device)` stays where it was made, and `forward` raises
when it gets there. The finding names the tensors that are not on the device with the most
elements.

Flagged:

```python
model.cuda()
model.head = nn.Linear(512, 10)  # on the CPU
```

Instead:

```python
model.head = nn.Linear(512, 10)
model.cuda()
```

Quiet for archives, which are read onto one device. For a model that is split on purpose, ignore
this rule.)md"},
    run};

}  // namespace torchvet::rules

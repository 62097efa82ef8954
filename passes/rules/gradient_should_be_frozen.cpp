#include "passes/rules/grouping.h"
#include "passes/rules/rules.h"

namespace torchvet::rules {
namespace {

void run(PassManager& passes, Findings& findings) {
  TensorGroup training{nullptr};
  for (const ModuleTensor& tensor : passes.graph().tensors) {
    if (tensor.is_trainable() && is_declared_frozen(tensor, passes.settings()) &&
        passes.gradients().reach(*tensor.value) == Reach::Flows) {
      if (training.node == nullptr) training.node = passes.first_use(*tensor.value);
      training.names.push_back(tensor.names[0]);
    }
  }
  if (training.names.empty()) return;
  Finding& finding = findings
                         .certain(training.node, training.sentence("gets", "get") +
                                                     " a gradient in spite of --frozen")
                         .finding;
  finding.tensors = training.names;
  finding.fix = "call .requires_grad_(False)";
}

}  // namespace

const Rule kShouldBeFrozen{{"gradient/should-be-frozen", Level::Error,
                            "A parameter that `--frozen` names gets a gradient.",
                            R"(An optimizer that is given `model.parameters()` will change it.

```python
self.backbone.requires_grad = False   # sets an attribute that nothing reads
self.backbone.requires_grad_(False)   # freezes the parameters
```

Quiet if no gradient reaches the parameter, as under `torch.no_grad()`.)"},
                           run};

}  // namespace torchvet::rules

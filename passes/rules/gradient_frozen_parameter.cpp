#include "passes/rules/grouping.h"
#include "passes/rules/rules.h"

namespace torchvet::rules {
namespace {

void run(PassManager& passes, Findings& findings) {
  TensorGroup frozen{nullptr};
  for (const ModuleTensor& tensor : passes.graph().tensors) {
    if (tensor.kind != ModuleTensor::Kind::Parameter || tensor.requires_grad ||
        is_integral(tensor.value->type.dtype) || is_declared_frozen(tensor, passes.settings())) {
      continue;
    }
    if (frozen.node == nullptr) frozen.node = passes.first_use(*tensor.value);
    frozen.names.push_back(tensor.names[0]);
  }
  if (frozen.names.empty()) return;
  Finding& finding = findings
                         .certain(frozen.node, frozen.sentence("has", "have") +
                                                   " requires_grad=False and will not train")
                         .finding;
  finding.tensors = frozen.names;
  finding.fix = "call .requires_grad_(), or say that it is meant with --frozen";
}

}  // namespace

const Rule kFrozenParameter{
    {"gradient/frozen-parameter", Level::Warning,
     "A parameter has `requires_grad=False`, and `--frozen` does not name it.",
     R"(No optimizer will change such a parameter, and nothing says so.

```python
self.embed = nn.Embedding.from_pretrained(vectors)                # frozen by default
self.embed = nn.Embedding.from_pretrained(vectors, freeze=False)  # trains
```

All frozen parameters of a model make one finding. Quiet for those that `--frozen` names, and for
integer parameters, which cannot train.)"},
    run};

}  // namespace torchvet::rules

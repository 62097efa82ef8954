#include "passes/rules/grouping.h"
#include "passes/rules/rules.h"

namespace torchvet::rules {
namespace {

void run(PassManager& passes, Findings& findings) {
  const auto is_loose = [&](const ModuleTensor& tensor) {
    return tensor.kind != ModuleTensor::Kind::Parameter && tensor.requires_grad &&
           !tensor.optimized.value_or(false) &&
           passes.gradients().reach(*tensor.value) == Reach::Flows &&
           !passes.settings().declares_frozen(tensor);
  };
  if (Finding* finding = report_together(passes, findings, is_loose, "needs a gradient but is",
                                         "need gradients but are",
                                         " not in parameters(), so no optimizer gets there")) {
    finding->fix = !sequence_in(finding->tensors[0]).empty()
                       ? "keep layers in an nn.ModuleList and tensors in an nn.ParameterList"
                       : "assign it as nn.Parameter(...), after any conversion, and keep a dict of "
                         "layers in an nn.ModuleDict";
  }
  std::vector<TensorGroup> nameless;
  for (const ModuleTensor& tensor : passes.graph().tensors) {
    if (tensor.names.empty() && is_loose(tensor))
      add_by_line(nameless, passes.first_use(*tensor.value), tensor);
  }
  for (const TensorGroup& group : nameless) {
    findings
        .certain(group.node,
                 "this line uses weights that the model does not hold, so no optimizer gets there")
        .finding.fix = "build the layer in __init__ and keep it as an attribute";
  }
}

}  // namespace

const Rule kUnregisteredWeights{
    {"gradient/unregistered", Level::Error,
     "Weights get gradients, and `parameters()` does not list them.",
     R"md(A module registers the layers and parameters that are assigned to it, and not those in a plain
list or dict, those built in `forward`, or a `Parameter` that `.to()` has turned into a plain
tensor. Such weights are neither trained, saved nor moved with the model.

Flagged:

```python
# in __init__
self.blocks = [nn.Linear(8, 8) for _ in range(3)]
# in forward(self, x)
return sum(block(x) for block in self.blocks)
```

Instead:

```python
# in __init__
self.blocks = nn.ModuleList(nn.Linear(8, 8) for _ in range(3))
# in forward(self, x)
return sum(block(x) for block in self.blocks)
```

Quiet if the optimizer that was given has the tensor. Only a live model shows layers in a plain
list; an archive has constants in their place.)md"},
    run,
    Subject::Training};

}  // namespace torchvet::rules

#include "passes/rules/grouping.h"
#include "passes/rules/rules.h"

namespace torchvet::rules {
namespace {

void run(PassManager& passes, Findings& findings) {
  const auto is_frozen = [&](const ModuleTensor& tensor) {
    return tensor.kind == ModuleTensor::Kind::Parameter && !tensor.requires_grad &&
           !is_integral(tensor.value->type.dtype) && !passes.settings().declares_frozen(tensor);
  };
  if (Finding* finding = report_together(passes, findings, is_frozen, "has", "have",
                                         " requires_grad=False and will not train")) {
    finding->fix = "call .requires_grad_(), or say that it is meant with --frozen";
  }
}

}  // namespace

const Rule kFrozenParameter{
    {"gradient/frozen-parameter", Level::Warning,
     "A parameter has `requires_grad=False`, and `--frozen` does not name it.",
     R"md(No optimizer will change such a parameter, and PyTorch says nothing. The rest of the model
learns around it, so the loss still falls.

Flagged:

```python
# in __init__
self.embed = nn.Embedding.from_pretrained(torch.randn(2, 8))  # frozen by default
# in forward(self, x)
return x + self.embed((x[:, 0] > 0).long())
```

Instead:

```python
# in __init__
self.embed = nn.Embedding.from_pretrained(torch.randn(2, 8), freeze=False)
# in forward(self, x)
return x + self.embed((x[:, 0] > 0).long())
```

Quiet for the parameters that `--frozen` names, so say there what is frozen on purpose, and for
integer parameters, which cannot train. All frozen parameters of a model make one finding.)md"},
    run,
    Subject::Training};

}  // namespace torchvet::rules

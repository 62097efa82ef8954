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
     R"(No optimizer will change such a parameter, and nothing says so.

```python
self.embed = nn.Embedding.from_pretrained(vectors)                # frozen by default
self.embed = nn.Embedding.from_pretrained(vectors, freeze=False)  # trains
```

All frozen parameters of a model make one finding. Quiet for those that `--frozen` names, and for
integer parameters, which cannot train.)"},
    run,
    Subject::Training};

}  // namespace torchvet::rules

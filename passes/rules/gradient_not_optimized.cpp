#include "passes/rules/rules.h"
#include "passes/rules/untrained.h"

namespace torchvet::rules {
namespace {

void run(PassManager& passes, Findings& findings) {
  const auto is_left_out = [&](const ModuleTensor& tensor) {
    return !tensor.optimized.value_or(true) && is_meant_to_train(tensor, passes.settings()) &&
           judge(tensor, passes).reach == Reach::Flows;
  };
  if (Finding* finding = report_together(passes, findings, is_left_out, "gets a gradient but is",
                                         "get gradients but are", " in no optimizer")) {
    finding->fix = "build the optimizer from model.parameters() once the model is complete";
  }
}

}  // namespace

const Rule kNotOptimized{
    {"gradient/not-optimized", Level::Error, "A trainable parameter is in no optimizer.",
     R"(This needs `torchvet.check(model, example, optimizer=...)`, with one optimizer or several.

```python
optimizer = torch.optim.Adam(model.parameters())
model.head = nn.Linear(512, 10)   # too late for the optimizer
```

Quiet for parameters that `frozen=` names.)"},
    run,
    Subject::Training};

}  // namespace torchvet::rules

#include "passes/rules/numeric.h"
#include "passes/rules/rules.h"

namespace torchvet::rules {

const Rule kMissingClamp{
    {"range/missing-clamp", Level::Error,
     "An operand can leave its operator's domain, or overflow it.",
     R"(The operator then returns NaN or infinity, or raises, and that reaches an output or stored state.

```python
log_p = torch.log(torch.softmax(logits, 1))   # softmax underflows to 0
log_p = torch.log_softmax(logits, 1)
```

Quiet when the value is discarded in forward and needs no gradient, and when the range is unknown
only because an operator has no model.)"},
    [](PassManager& passes, Findings& findings) {
      report_causes(NumericKind::MissingClamp, passes, findings);
    }};

}  // namespace torchvet::rules

#include "passes/rules/numeric.h"
#include "passes/rules/rules.h"

namespace torchvet::rules {

const Rule kMissingClamp{
    {"range/missing-clamp", Level::Error,
     "An operand can leave its operator's domain, or overflow it.",
     R"md(`log`, `sqrt`, `acos`, division and others are defined for some numbers only, and `exp`
overflows float32 from 89 on. The result is then NaN or infinity, or an error, and it reaches an
output or stored state. Ranges follow the dtype, in which a softmax or sigmoid does reach 0.

Flagged:

```python
# in __init__
self.head = nn.Linear(8, 4)
# in forward(self, x)
return torch.log(torch.softmax(self.head(x), dim=1))  # softmax underflows to 0
```

Instead:

```python
# in __init__
self.head = nn.Linear(8, 4)
# in forward(self, x)
return torch.log_softmax(self.head(x), dim=1)
```

Quiet when the value is discarded in forward and needs no gradient, and when the range is
unknown only because an operator has no model. If the inputs cannot be as large as the report
assumes, give their `--range`.)md"},
    [](PassManager& passes, Findings& findings) {
      report_causes(NumericKind::MissingClamp, passes, findings);
    }};

}  // namespace torchvet::rules

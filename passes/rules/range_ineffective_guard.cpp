#include "passes/rules/numeric.h"
#include "passes/rules/rules.h"

namespace torchvet::rules {

const Rule kIneffectiveGuard{
    {"range/ineffective-guard", Level::Error,
     "An epsilon or clamp rounds away, or sits in the wrong place.",
     R"md(The code looks guarded, and the operator after it can still fail. `1 - 1e-10` is 1 in float32,
and `1e-8` is 0 in float16. `softplus(x + 1e-5)` can still be 0, and so can `weight + 1e-9` for
a signed weight.

Flagged:

```python
# in __init__
self.head = nn.Linear(8, 4)
# in forward(self, x)
p = torch.sigmoid(self.head(x)).clamp(max=1 - 1e-10)  # the bound is 1
return torch.log(1 - p)
```

Instead:

```python
# in __init__
self.head = nn.Linear(8, 4)
# in forward(self, x)
p = torch.sigmoid(self.head(x)).clamp(max=1 - 1e-6)
return torch.log(1 - p)
```

Quiet when the guard holds in the dtype that the model runs in.)md"},
    [](PassManager& passes, Findings& findings) {
      report_causes(NumericKind::IneffectiveGuard, passes, findings);
    }};

}  // namespace torchvet::rules

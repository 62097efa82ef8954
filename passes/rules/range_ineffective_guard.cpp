#include "passes/rules/numeric.h"
#include "passes/rules/rules.h"

namespace torchvet::rules {

const Rule kIneffectiveGuard{{"range/ineffective-guard", Level::Error,
                              "An epsilon or clamp rounds away, or sits in the wrong place.",
                              R"(The code looks guarded, and the operator after it can still fail.

```python
p.clamp(max=1 - 1e-10)       # the bound is 1 in float32
F.softplus(x + 1e-5)         # can still be 0; add the epsilon afterwards
1 / (self.weight + 1e-9)     # a signed weight can be -1e-9
```

Quiet when the guard holds in the dtype that the model runs in.)"},
                             [](PassManager& passes, Findings& findings) {
                               report_causes(NumericKind::IneffectiveGuard, passes, findings);
                             }};

}  // namespace torchvet::rules

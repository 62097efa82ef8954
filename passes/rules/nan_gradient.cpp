#include "passes/rules/numeric.h"
#include "passes/rules/rules.h"

namespace torchvet::rules {

const Rule kNanGradient{
    {"nan/gradient", Level::Error, "The outputs stay finite, and a gradient does not.",
     R"(The loss looks healthy, and then one update ruins the weights. A `where` or a mask product after the
fault does not help, because backward multiplies its 0 by the infinity.

```python
distance = (a - b).square().sum(-1).sqrt()           # the slope at 0 is infinite
distance = torch.linalg.vector_norm(a - b, dim=-1)
```

Quiet when no parameter comes before the operator, and when an operator before it drops the gradient
at those elements, as in `relu(x).sqrt()`.)"},
    [](PassManager& passes, Findings& findings) {
      report_causes(NumericKind::Gradient, passes, findings);
    }};

}  // namespace torchvet::rules

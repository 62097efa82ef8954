#include "passes/rules/numeric.h"
#include "passes/rules/rules.h"

namespace torchvet::rules {

const Rule kNanGradient{
    {"nan/gradient", Level::Error, "The outputs stay finite, and a gradient does not.",
     R"md(The loss looks healthy, and then one update ruins the weights. A `where` or a mask product after
the fault does not help, because backward multiplies its 0 by the infinity.

Flagged:

```python
# in __init__
self.centre = nn.Parameter(torch.zeros(8))
# in forward(self, x)
return (x - self.centre).square().sum(-1).sqrt()  # the slope at 0 is infinite
```

Instead:

```python
# in __init__
self.centre = nn.Parameter(torch.zeros(8))
# in forward(self, x)
return torch.linalg.vector_norm(x - self.centre, dim=-1)
```

Quiet when no parameter comes before the operator, and when an operator before it drops the
gradient at those elements, as in `relu(x).sqrt()`.)md"},
    [](PassManager& passes, Findings& findings) {
      report_causes(NumericKind::Gradient, passes, findings);
    }};

}  // namespace torchvet::rules

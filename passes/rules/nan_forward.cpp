#include "passes/rules/numeric.h"
#include "passes/rules/rules.h"

namespace torchvet::rules {

const Rule kNanForward{
    {"nan/forward", Level::Error,
     "An operator can be undefined in a way that no clamp of its domain prevents.",
     R"md(Examples are `0 * inf` with the infinity of a mask, a softmax over a fully masked row, the mean
of an empty selection, the unbiased spread of one sample, and a factorisation of a singular
matrix. They take a rare batch, so the NaN comes hours into training.

Flagged:

```python
# in __init__
self.head = nn.Linear(8, 4)
# in forward(self, x, labels)
losses = F.cross_entropy(self.head(x), labels, reduction="none")
keep = labels > 0
return losses[keep].mean()  # NaN if nothing is kept
```

Instead:

```python
# in __init__
self.head = nn.Linear(8, 4)
# in forward(self, x, labels)
losses = F.cross_entropy(self.head(x), labels, reduction="none")
keep = labels > 0
return (losses * keep).sum() / keep.sum().clamp(min=1)
```

Quiet for a mask that leaves an element in every row, as a causal one does. A note where a
built-in loss could get only labels that it ignores, unless `--range` says that it can.)md"},
    [](PassManager& passes, Findings& findings) {
      report_causes(NumericKind::Forward, passes, findings);
    }};

}  // namespace torchvet::rules

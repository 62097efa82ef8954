#include "passes/range/explain.h"
#include "passes/rules/rules.h"
#include "passes/rules/untrained.h"

namespace torchvet::rules {
namespace {

void run(PassManager& passes, Findings& findings) {
  std::vector<TensorGroup> groups;
  for (const CancelledBias& bias : passes.cancelled_biases()) {
    if (judge(*bias.tensor, passes).reach == Reach::Flows)
      add_by_line(groups, bias.cancelled_by, *bias.tensor);
  }
  for (const TensorGroup& group : groups) {
    Finding& finding = findings
                           .certain(group.node, group.sentence("is", "are") + " cancelled by " +
                                                    display_name(*group.node))
                           .finding;
    finding.tensors = group.names;
    finding.fix = "pass bias=False to the layer";
  }
}

}  // namespace

const Rule kRedundantBias{
    {"gradient/redundant-bias", Level::Note, "The next normalisation or softmax cancels a bias.",
     R"md(A normalisation subtracts the mean, and a softmax ignores a shift, so the bias changes no output
and its gradient is rounding noise. It costs a little time and does no harm. The bias of
attention's keys is such a one.

Flagged:

```python
# in __init__
self.block = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8))
# in forward(self, x)
return self.block(x)
```

Instead:

```python
# in __init__
self.block = nn.Sequential(nn.Linear(8, 8, bias=False), nn.BatchNorm1d(8))
# in forward(self, x)
return self.block(x)
```

Quiet if anything else reads the layer's result.)md"},
    run,
    Subject::Training};

}  // namespace torchvet::rules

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
     R"(The bias changes no output, and its gradient is rounding noise. It does no harm.

```python
nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8))
nn.Sequential(nn.Conv2d(3, 8, 3, bias=False), nn.BatchNorm2d(8))
```

The bias of attention's keys is another. Quiet if anything else reads the layer's result.)"},
    run,
    Subject::Training};

}  // namespace torchvet::rules

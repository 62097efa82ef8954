#include "ir/op_table.h"
#include "passes/range/explain.h"
#include "passes/rules/rules.h"
#include "passes/rules/untrained.h"

namespace torchvet::rules {
namespace {

const char* fix_for(const Node& node) {
  if (node.spec != nullptr && node.spec->gradient == Gradient::Zero) {
    return "use a straight-through estimator: x + (f(x) - x).detach()";
  }
  if (node.spec != nullptr && node.spec->passes_gradient_at != nullptr) {
    return "initialise it where this operator has a slope";
  }
  if (node.is_any_of(
          "softmax _softmax log_softmax _log_softmax scaled_dot_product_attention div")) {
    return "normalise over more than one element";
  }
  return "give what it is multiplied by a value other than 0";
}

void run(PassManager& passes, Findings& findings) {
  report_untrained(Reach::Zero, passes, findings, [](const TensorGroup& group, Finding& finding) {
    finding.message =
        group.sentence("gets", "get") + " a gradient of 0 through " + display_name(*group.node);
    finding.fix = fix_for(*group.node);
  });
}

}  // namespace

const Rule kAlwaysZeroGradient{
    {"gradient/always-zero", Level::Error,
     "Every path from a trainable parameter has a derivative of 0.",
     R"md(Backward reaches the parameter, and its gradient is 0 at every step: behind a step function such
as `sign`, outside a clamp, under a softmax over one element, or times a factor that stays 0
itself. Its `.grad` is not None, so it looks as if it trained.

Flagged:

```python
# in __init__
self.down = nn.Parameter(torch.zeros(8, 2))  # each factor waits for the other
self.up = nn.Parameter(torch.zeros(2, 8))
# in forward(self, x)
return x + x @ self.down @ self.up
```

Instead:

```python
# in __init__
self.down = nn.Parameter(torch.randn(8, 2))
self.up = nn.Parameter(torch.zeros(2, 8))
# in forward(self, x)
return x + x @ self.down @ self.up
```

Quiet for a gate or factor that starts at 0 and unlocks after a step. A warning where only the
backward steps show it, and for a step function in an exported program, which drops the backward
of a custom `autograd.Function`.)md"},
    run,
    Subject::Training};

}  // namespace torchvet::rules

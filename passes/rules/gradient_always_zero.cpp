#include "passes/rules/grouping.h"
#include "passes/rules/rules.h"

namespace torchvet::rules {
namespace {

void run(PassManager& passes, Findings& findings) {
  // Export inlines the forward of a custom autograd.Function and drops its backward, so there a
  // straight-through estimator looks just like this fault.
  const bool is_certain = passes.graph().capture != Capture::Export;
  std::vector<TensorGroup> groups;
  for (const ModuleTensor* tensor : trainable_with(Reach::Zero, passes)) {
    add_by_line(groups, passes.gradients().obstacle(*tensor->value), *tensor);
  }
  for (const TensorGroup& group : groups) {
    const std::string message = group.sentence("gets", "get") + " a gradient of 0 through `" +
                                std::string(group.node->base_name()) + "`";
    Finding& finding = (is_certain ? findings.certain(group.node, message)
                                   : findings.possible(group.node, message))
                           .finding;
    finding.tensors = group.names;
    finding.fix = "use a straight-through estimator: x + (f(x) - x).detach()";
    if (!is_certain) finding.notes.emplace_back("an exported program keeps no custom backward");
  }
}

}  // namespace

const Rule kAlwaysZeroGradient{
    {"gradient/always-zero", Level::Error,
     "Every path from a trainable parameter has a derivative of 0.",
     R"(Backward reaches the parameter, but only through a step function such as `sign`, `round` or
`floor`, so its gradient is always 0.

```python
binary = torch.sign(self.weight)                                          # never trains
binary = self.weight + (torch.sign(self.weight) - self.weight).detach()   # trains
```

A warning for an exported program, which drops the backward of a custom `autograd.Function`.)"},
    run};

}  // namespace torchvet::rules

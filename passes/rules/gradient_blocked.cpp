#include "passes/range/explain.h"
#include "passes/rules/grouping.h"
#include "passes/rules/rules.h"

namespace torchvet::rules {
namespace {

struct Obstacle {
  std::string name;
  const char* fix;
};

Obstacle describe_obstacle(const Node& node) {
  if (!node.blocks.empty())
    return {"the condition of a branch", "blend the branches with a weight"};
  if (!node.grad_enabled) return {"torch.no_grad()", "move this line out of the no_grad block"};
  if (node.is_any_of("detach data")) {
    return {"." + display_name(node), "use the tensor itself"};
  }
  if (!node.results[0]->type.is_tensor())
    return {"a conversion to a Python number", "keep it a tensor"};
  return {"`" + std::string(node.base_name()) + "`, which is not differentiable",
          "use a smooth stand-in, or a straight-through estimator: hard + soft - soft.detach()"};
}

void run(PassManager& passes, Findings& findings) {
  std::vector<TensorGroup> groups;
  for (const ModuleTensor* tensor : trainable_with(Reach::Blocked, passes)) {
    add_by_line(groups, passes.gradients().obstacle(*tensor->value), *tensor);
  }
  for (const TensorGroup& group : groups) {
    const Obstacle obstacle = describe_obstacle(*group.node);
    Finding& finding = findings
                           .certain(group.node, group.sentence("gets", "get") +
                                                    " no gradient past " + obstacle.name)
                           .finding;
    finding.tensors = group.names;
    finding.fix = obstacle.fix;
  }
}

}  // namespace

const Rule kBlockedGradient{
    {"gradient/blocked", Level::Error,
     "Every path from a trainable parameter to the outputs is cut.",
     R"(The outputs depend on the parameter, but through `detach`, `.data`, `torch.no_grad()`, a
comparison, `argmax` or a cast to integers, so it never trains.

```python
keep = (x > self.threshold).float()           # no gradient for `threshold`
soft = torch.sigmoid(x - self.threshold)
keep = keep + soft - soft.detach()            # straight-through
```

Quiet as long as one path is open. A trace does not record `no_grad`.)"},
    run};

}  // namespace torchvet::rules

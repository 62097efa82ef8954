#include "passes/range/explain.h"
#include "passes/rules/rules.h"
#include "passes/rules/untrained.h"

namespace torchvet::rules {
namespace {

struct Obstacle {
  std::string name;
  const char* fix;
};

bool runs_in(const Node& node, std::string_view file) {
  return node.location.stack && llvm::any_of(*node.location.stack, [&](const Frame& frame) {
           return frame.file.ends_with(file);
         });
}

Obstacle describe_obstacle(const Node& node) {
  if (node.op == op::kEscape) return {"a conversion to Python or NumPy", "compute with tensors"};
  if (node.op == op::kCustom) return {display_name(node), "return a gradient for it from backward"};
  if (!node.blocks.empty())
    return {"the condition of a branch", "blend the branches with a weight"};
  if (!node.grad_enabled && runs_in(node, "torch/utils/checkpoint.py")) {
    return {"a reentrant checkpoint whose inputs need none", "pass use_reentrant=False"};
  }
  if (!node.grad_enabled) return {"torch.no_grad()", "move this line out of the no_grad block"};
  if (node.is_any_of("detach data"))
    return {"." + std::string(node.base_name()), "use the tensor itself"};
  if (!node.results[0]->type.is_tensor())
    return {"a conversion to a Python number", "keep it a tensor"};
  return {"`" + std::string(node.base_name()) + "`, which is not differentiable",
          "use a smooth stand-in, or a straight-through estimator: hard + soft - soft.detach()"};
}

void run(PassManager& passes, Findings& findings) {
  report_untrained(
      Reach::Blocked, passes, findings, [](const TensorGroup& group, Finding& finding) {
        const Obstacle obstacle = describe_obstacle(*group.node);
        finding.message = group.sentence("gets", "get") + " no gradient past " + obstacle.name;
        finding.fix = obstacle.fix;
      });
}

}  // namespace

const Rule kBlockedGradient{
    {"gradient/blocked", Level::Error,
     "Every path from a trainable parameter to the outputs is cut.",
     R"md(The outputs depend on the parameter, but through `detach`, `.data`, `torch.no_grad()`, a
comparison, `argmax`, a cast to integers, NumPy or a new tensor. Backward never arrives, so it
never trains.

Flagged:

```python
# in __init__
self.threshold = nn.Parameter(torch.zeros(8))
# in forward(self, x)
keep = (x > self.threshold).float()  # a comparison has no gradient
return x * keep
```

Instead:

```python
# in __init__
self.threshold = nn.Parameter(torch.zeros(8))
# in forward(self, x)
soft = torch.sigmoid(x - self.threshold)
keep = (x > self.threshold).float() + soft - soft.detach()  # straight-through
return x * keep
```

Quiet as long as one path is open, and for the parameters that `--frozen` names. A trace does
not record `no_grad`, so check the module itself, or its scripted or exported form.)md"},
    run,
    Subject::Training};

}  // namespace torchvet::rules

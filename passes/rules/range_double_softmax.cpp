#include "ir/op_table.h"
#include "ir/text.h"
#include "passes/range/explain.h"
#include "passes/rules/grouping.h"
#include "passes/rules/rules.h"

namespace torchvet::rules {
namespace {

/// The node that gives the operand its values, behind any reshaping.
const Node* behind_views(const Operand& operand) {
  const Node* node = operand.value() == nullptr ? nullptr : operand.value()->producer;
  while (node != nullptr && node->spec != nullptr && node->spec->form == Form::Movement &&
         node->input(0) != nullptr && !node->op.starts_with("ir.")) {
    node = node->input(0)->producer;
  }
  return node;
}

/// The operator whose probabilities the loss takes for logits.
const Node* probabilities_given_to(const Node& loss) {
  const Node* source = loss.spec == nullptr ? nullptr : behind_views(loss.operand(0));
  if (source == nullptr) return nullptr;
  if (loss.is_any_of("binary_cross_entropy_with_logits")) {
    return source->is_any_of("sigmoid softmax _softmax") ? source : nullptr;
  }
  if (loss.is_any_of("nll_loss nll_loss_nd nll_loss2d nll_loss_forward") &&
      source->is_any_of("log_softmax _log_softmax")) {
    source = behind_views(source->operand(0));
  } else if (!loss.is_any_of("cross_entropy_loss")) {
    return nullptr;
  }
  return source != nullptr && source->is_any_of("softmax _softmax") ? source : nullptr;
}

void run(PassManager& passes, Findings& findings) {
  std::vector<const Node*> reported;
  walk(passes.graph().body, [&](const Node& loss) {
    const Node* source = probabilities_given_to(loss);
    if (source == nullptr ||
        llvm::any_of(reported, [&](const Node* other) { return on_same_line(other, &loss); })) {
      return;
    }
    reported.push_back(&loss);
    Finding& finding =
        findings
            .certain(&loss, format("{0} wants logits, and gets the probabilities of a {1}",
                                   display_name(loss), display_name(*source)))
            .finding;
    finding.labels.push_back({source->location, "these are probabilities already"});
    finding.fix = format("give the loss the operand of the {0}", display_name(*source));
  });
}

}  // namespace

const Rule kDoubleSoftmax{
    {"range/double-softmax", Level::Warning, "A loss that wants logits gets probabilities.",
     R"md(`cross_entropy` and `binary_cross_entropy_with_logits` apply their own softmax or sigmoid. On
values in [0, 1] the loss can never get near 0 and its gradients are small, so the model learns
slowly.

Flagged:

```python
# in __init__
self.head = nn.Linear(8, 4)
# in forward(self, x, labels)
return F.cross_entropy(torch.softmax(self.head(x), dim=1), labels)
```

Instead:

```python
# in __init__
self.head = nn.Linear(8, 4)
# in forward(self, x, labels)
return F.cross_entropy(self.head(x), labels)
```

Quiet when the probabilities are scaled or go through a logarithm first.)md"},
    run};

}  // namespace torchvet::rules

#include "passes/rules/untrained.h"

#include <llvm/ADT/DenseMap.h>

#include <map>

#include "ir/text.h"

namespace torchvet::rules {
namespace {

using Doubt = Judgement::Doubt;

void weigh(Doubt doubt, Reach reach, bool is_read, const std::optional<TrainingEvidence>& evidence,
           Finding& finding) {
  if (evidence) {
    finding.verdict = Verdict::Confirmed;
    finding.evidence =
        format("{0} gave {1}", counted(evidence->steps, "backward step"),
               reach == Reach::Zero ? "no gradient above rounding noise" : "no gradient");
  }
  if (is_settled(doubt, evidence && is_read)) return;
  finding.level = doubt == Doubt::LikelyOtherPath ? Level::Note : Level::Warning;
  if (doubt == Doubt::OnlySteps) return;
  finding.verdict =
      evidence && doubt == Doubt::LikelyOtherPath ? Verdict::Unconfirmed : Verdict::Possible;
  finding.notes.emplace_back(
      doubt == Doubt::CustomBackwardLost
          ? "an exported program keeps no custom backward"
          : "the code looks at data or draws random numbers, so another run may differ");
}

/// How many frames, from the outermost, two nodes have on the same lines.
size_t shared_depth(const Node& a, const Node& b) {
  if (!a.location.stack || !b.location.stack) return 0;
  const CallStack& first = *a.location.stack;
  return std::ranges::mismatch(
             first, *b.location.stack,
             [](const Frame& x, const Frame& y) { return x.line == y.line && x.file == y.file; })
             .in1 -
         first.begin();
}

/// A backbone under `no_grad`, or one whose result is dropped, has one cause and many layers.
class Causes {
 public:
  explicit Causes(const Graph& graph) : last_uses_(graph.value_count()) {
    const Node* outside = nullptr;
    bool is_open = false;
    walk(graph.body, [&](const Node& node) {
      node.for_each_input([&](const Value& input) { last_uses_[input.id] = &node; });
      if (node.op.starts_with("ir.")) return;
      if (node.grad_enabled) {
        if (std::exchange(is_open, false)) stretches_.back().outside = &node;
        outside = &node;
        return;
      }
      if (!std::exchange(is_open, true)) stretches_.push_back({.outside = outside});
      stretch_of_[&node] = stretches_.size() - 1;
    });
  }

  /// The node that stands for all those with the same cause as this one.
  const Node* of(const Judgement& judgement) {
    const Node* node = judgement.node;
    if (node == nullptr) return node;
    if (judgement.reach == Reach::None) return dead_end_after(*node);
    const auto found = stretch_of_.find(node);
    if (found == stretch_of_.end()) return node;
    Stretch& stretch = stretches_[found->second];
    if (stretch.first == nullptr) stretch.first = node;
    if (!on_same_line(stretch.first, node))
      stretch.depth = std::min(stretch.depth, shared_depth(*stretch.first, *node));
    return stretch.first;
  }

  /// For a stretch over several lines: the call that leads to all of them, or else its first line.
  Location location_of(const Node& node) const {
    const auto found = stretch_of_.find(&node);
    if (found == stretch_of_.end() || !node.location.stack) return node.location;
    const Stretch& stretch = stretches_[found->second];
    const CallStack& stack = *node.location.stack;
    if (stretch.depth >= stack.size()) return node.location;
    const size_t around =
        stretch.outside == nullptr ? stretch.depth : shared_depth(node, *stretch.outside);
    const size_t depth = std::min(std::max(stretch.depth, around + 1), stack.size());
    Location location;
    location.stack = std::make_shared<const CallStack>(
        stack.begin(), stack.begin() + static_cast<std::ptrdiff_t>(depth));
    return location.user_frame() == nullptr ? node.location : location;
  }

 private:
  /// Nodes in a row that autograd does not record.
  struct Stretch {
    const Node* outside = nullptr;  ///< A recorded node beside it.
    const Node* first = nullptr;    ///< The first in it that was asked for.
    size_t depth = SIZE_MAX;        ///< The frames that all those asked for share.
  };

  const Node* dead_end_after(const Node& start) const {
    const Node* end = &start;
    for (const Node* node = end; node != nullptr;) {
      if (!node->op.starts_with("ir.")) end = node;
      const Node* next = nullptr;
      for (const Value* result : node->results) {
        if (next == nullptr) next = last_uses_[result->id];
      }
      node = next;
    }
    return end;
  }

  std::vector<const Node*> last_uses_;
  std::vector<Stretch> stretches_;
  llvm::DenseMap<const Node*, size_t> stretch_of_;
};

}  // namespace

void report_untrained(Reach reach, PassManager& passes, Findings& findings,
                      llvm::function_ref<void(const TensorGroup&, Finding&)> word) {
  std::map<Doubt, std::vector<TensorGroup>> groups;
  Causes causes(passes.graph());
  for (const ModuleTensor& tensor : passes.graph().tensors) {
    if (!is_meant_to_train(tensor, passes.settings())) continue;
    const Judgement judgement = judge(tensor, passes);
    if (judgement.reach == reach)
      add_by_line(groups[judgement.doubt], causes.of(judgement), tensor);
  }
  for (const auto& [doubt, by_line] : groups) {
    for (const TensorGroup& group : by_line) {
      Finding& finding = findings.certain(group.node, "").finding;
      if (group.node != nullptr) finding.location = causes.location_of(*group.node);
      finding.tensors = group.names;
      word(group, finding);
      weigh(doubt, reach, group.node != nullptr, passes.evidence, finding);
    }
  }
}

}  // namespace torchvet::rules

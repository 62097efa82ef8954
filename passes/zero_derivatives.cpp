#include "passes/zero_derivatives.h"

#include <ranges>

#include "ir/op_table.h"
#include "passes/range/analysis.h"

namespace torchvet {
namespace {

/// A chain of gates can open one at a time. Past this many rounds, all are taken to open.
constexpr int kMostRounds = 8;

/// The operand that the operator multiplies this one by.
std::optional<unsigned> cofactor(const Node& node, unsigned argument) {
  if (node.is_any_of("addmm baddbmm addmv addcmul")) {
    return argument == 1 || argument == 2 ? std::optional(3 - argument) : std::nullopt;
  }
  const bool is_product = node.is_any_of(
      "mul linear matmul mm bmm mv dot conv1d conv2d conv3d convolution _convolution "
      "conv_transpose1d conv_transpose2d conv_transpose3d");
  if (is_product && argument < 2) return 1 - argument;
  if (node.is_any_of("div") && argument == 1) return 0;
  if (node.is_any_of("layer_norm group_norm batch_norm rms_norm") && argument == 0)
    return node.index_of("weight");
  return std::nullopt;
}

/// `x / x`, also where one side is a sum over a single element.
bool divides_by_itself(const Node& node) {
  const Operand* divisor = &node.operand(1);
  const Node* sum = divisor->value() == nullptr ? nullptr : divisor->value()->producer;
  if (sum != nullptr && sum->is_any_of("sum mean") && sum->input(0) != nullptr &&
      sum->input(0)->type == divisor->value()->type) {
    divisor = &sum->operand(0);
  }
  return node.is_any_of("div") && node.input(0) != nullptr && *divisor == node.operand(0);
}

bool has_zero_derivative(const Node& node, unsigned argument, const RangeAnalysis& ranges) {
  if (node.spec == nullptr || node.input(argument) == nullptr) return false;
  const Facts& facts = ranges.facts();
  if (const auto other = cofactor(node, argument)) {
    if (facts.range(node.operand(*other)) == Range::point(0)) return true;
  }
  if (node.spec->passes_gradient_at != nullptr) {
    const Operands operands = facts.operands_of(node);
    const Range chosen = ranges.passed_on(node, argument).rounded(node.results[0]->type.dtype);
    const Range shown = facts[*node.results[0]].range;
    return !shown.empty() &&
           chosen.meet(shown).meet(node.spec->passes_gradient_at(Call(node, operands, 0))).empty();
  }
  if (node.is_any_of("softmax _softmax log_softmax _log_softmax")) {
    const Type& scores = node.input(argument)->type;
    return count_along(dims_of(node.operand(1), scores), scores) == 1;
  }
  if (node.is_any_of("scaled_dot_product_attention")) {
    return argument != 2 && node.input(1) != nullptr && node.input(1)->type.size(-2) == 1;
  }
  return divides_by_itself(node);
}

/// Whether a derivative could be 0 only because of where the parameters start.
bool starts_anywhere_special(const Graph& graph, const RangeAnalysis& at_start,
                             const GradientFlow& autograd) {
  bool found = false;
  walk(graph.body, [&](const Node& node) {
    const uint64_t differentiated = autograd.differentiated_arguments(node);
    for (unsigned i = 0; !found && i < std::min<size_t>(node.arguments.size(), 64); ++i) {
      found = (differentiated >> i & 1) != 0 && has_zero_derivative(node, i, at_start);
    }
  });
  return found;
}

}  // namespace

GradientFlow flow_during_training(const Graph& graph, const Constants& constants,
                                  const GradientFlow& autograd, const RangeAnalysis& as_saved) {
  if (!starts_anywhere_special(graph, as_saved, autograd)) return autograd;
  const auto flow_under = [&](const RangeAnalysis& ranges) {
    return GradientFlow(
        graph, [&](const Node& node, unsigned i) { return has_zero_derivative(node, i, ranges); });
  };
  // In the copy, a tensor that does not require a gradient keeps its saved values.
  Graph moving = graph.clone();
  for (ModuleTensor& tensor : moving.tensors) tensor.requires_grad = false;
  GradientFlow flow = flow_under(as_saved);
  for (int round = 0; round < kMostRounds; ++round) {
    bool unlocked = false;
    bool stuck = false;
    for (const auto& [tensor, copy] : std::views::zip(graph.tensors, moving.tensors)) {
      if (!tensor.requires_grad || copy.requires_grad) continue;
      copy.requires_grad = flow.reach(*tensor.value) == Reach::Flows;
      unlocked |= copy.requires_grad;
      stuck |= !copy.requires_grad && autograd.reach(*tensor.value) == Reach::Flows;
    }
    if (!unlocked || !stuck) return flow;
    flow = flow_under(RangeAnalysis(moving, constants, autograd, true));
  }
  return autograd;
}

}  // namespace torchvet

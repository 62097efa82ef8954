#include "passes/gradient_flow.h"

#include <llvm/ADT/STLExtras.h>

#include "ir/op_table.h"
#include "passes/dataflow.h"

namespace torchvet {
namespace {

/// The most that an edge lets through. An operator without a model is taken to pass gradients.
Reach capacity(const Edge& edge) {
  if (edge.argument == Edge::kMerge) return Reach::Flows;
  const Node& node = *edge.node;
  const Type& result = edge.to->type;
  if (!node.blocks.empty() || !result.may_hold_tensors() || is_integral(result.dtype)) {
    return Reach::Blocked;
  }
  if (!node.grad_enabled && result.is_tensor() && !node.op.starts_with("ir.")) {
    return node.arguments[edge.argument].access == Access::Write ? Reach::Flows : Reach::Blocked;
  }
  const Gradient gradient = node.spec == nullptr ? Gradient::Passes : node.spec->gradient;
  if (gradient == Gradient::Cut) return Reach::Blocked;
  return gradient == Gradient::Zero ? Reach::Zero : Reach::Flows;
}

}  // namespace

GradientFlow::GradientFlow(const Graph& graph, ZeroTest is_zero) : facts_(graph.value_count()) {
  const std::vector<Edge> edges = edges_of(graph);

  for (const ModuleTensor& tensor : graph.tensors) {
    facts_[tensor.value->id].requires_grad = tensor.requires_grad;
  }
  propagate(edges, Direction::Forward, [&](const Edge& edge) {
    bool& to = facts_[edge.to->id].requires_grad;
    if (to || !requires_grad(*edge.from) || capacity(edge) == Reach::Blocked) return false;
    return to = true;
  });

  for (const Operand& output : graph.body.yields) {
    output.for_each_value([&](const Value& value) { facts_[value.id].reach = Reach::Flows; });
  }
  walk(graph.body, [&](const Node& node) {
    if (node.op != op::kEscape || reach(*node.input(0)) != Reach::None) return;
    facts_[node.input(0)->id].reach = Reach::Blocked;
    facts_[node.input(0)->id].obstacle = &node;
  });
  propagate(edges, Direction::Backward, [&](const Edge& edge) {
    const Fact& to = facts_[edge.to->id];
    Fact& from = facts_[edge.from->id];
    if (to.reach <= from.reach) return false;
    Reach allowed = capacity(edge);
    if (allowed == Reach::Flows && is_zero && edge.argument != Edge::kMerge &&
        is_zero(*edge.node, edge.argument)) {
      allowed = Reach::Zero;
    }
    const Reach reached = std::min(to.reach, allowed);
    if (reached <= from.reach) return false;
    from.reach = reached;
    from.obstacle = allowed == reached && reached != Reach::Flows ? edge.node : to.obstacle;
    return true;
  });
}

uint64_t GradientFlow::differentiated_arguments(const Node& node) const {
  const bool in_backward =
      node.grad_enabled && llvm::any_of(node.results, [&](const Value* result) {
        return requires_grad(*result) && reach(*result) >= Reach::Zero;
      });
  uint64_t bits = 0;
  for (unsigned i = 0; in_backward && i < node.arguments.size() && i < 64; ++i) {
    node.operand(i).for_each_value([&](const Value& value) {
      if (requires_grad(value)) bits |= uint64_t{1} << i;
    });
  }
  return bits;
}

}  // namespace torchvet

#include "passes/dataflow.h"

#include <llvm/ADT/STLExtras.h>

#include "ir/op_table.h"

namespace torchvet {
namespace {

void add_merges(const Node& node, llvm::ArrayRef<Value*> values, std::vector<Edge>& edges) {
  for (const Value* to : values) {
    for (const Operand* source : merged_operands(*to)) {
      source->for_each_value(
          [&](const Value& from) { edges.push_back({&from, to, &node, Edge::kMerge}); });
    }
  }
}

void add_edges(const Block& block, std::vector<Edge>& edges) {
  for (const Node* node : block.nodes) {
    for (const Block& nested : node->blocks) {
      add_merges(*node, nested.parameters, edges);
      add_edges(nested, edges);
    }
    add_merges(*node, node->results, edges);
    size_t read = node->arguments.size();
    if (!node->blocks.empty()) read = node->op == op::kIf ? 1 : 2;
    for (unsigned i = 0; i < read; ++i) {
      // Without gradients, a tensor that is overwritten in place keeps its place in autograd.
      const bool stays = node->arguments[i].access == Access::Write && !node->grad_enabled;
      if (node->spec != nullptr && node->spec->shape_operands.has(*node, i) && !stays) continue;
      node->operand(i).for_each_value([&](const Value& from) {
        for (const Value* to : node->results) edges.push_back({&from, to, node, i});
      });
    }
  }
}

}  // namespace

std::vector<Edge> edges_of(const Graph& graph) {
  std::vector<Edge> edges;
  edges.reserve(2 * graph.node_count());
  add_edges(graph.body, edges);
  return edges;
}

void propagate(const std::vector<Edge>& edges, Direction direction,
               llvm::function_ref<bool(const Edge&)> update) {
  // Only a loop leads back to an earlier edge, and a loop has merges.
  const bool has_merges =
      llvm::any_of(edges, [](const Edge& e) { return e.argument == Edge::kMerge; });
  for (bool changed = true; changed;) {
    changed = false;
    for (size_t i = 0; i < edges.size(); ++i) {
      changed |= update(edges[direction == Direction::Forward ? i : edges.size() - 1 - i]);
    }
    changed &= has_merges;
  }
}

}  // namespace torchvet

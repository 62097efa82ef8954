#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include <vector>

#include "ir/graph.h"

namespace torchvet {

/// Says that `to` is computed from `from`.
struct Edge {
  static constexpr unsigned kMerge = ~0U;  ///< `to` is `from`, on leaving or entering a block.

  const Value* from;
  const Value* to;
  const Node* node;
  unsigned argument;  ///< Where `from` stands among the node's arguments, or `kMerge`.
};

/// The graph's edges in program order. Those from an argument that is read only for its shape are
/// left out, and a condition has an edge to each result that it picks.
std::vector<Edge> edges_of(const Graph& graph);

enum class Direction : uint8_t { Forward, Backward };

/// Sweeps over the edges until `update`, which says whether it changed a fact, changes none.
void propagate(const std::vector<Edge>& edges, Direction direction,
               llvm::function_ref<bool(const Edge&)> update);

}  // namespace torchvet

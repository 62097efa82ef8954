#pragma once

#include <llvm/ADT/DenseMap.h>

#include "ir/call.h"
#include "passes/constants.h"
#include "passes/gradient_flow.h"
#include "passes/range/facts.h"

namespace torchvet {

/// What can go wrong at one node.
struct NodeHazards {
  llvm::SmallVector<Hazard, 0> forward;
  llvm::SmallVector<Hazard, 0> backward;
};

/// The range of every value, on all runs that keep to the assumptions, and each node's hazards.
/// It expects a graph whose writes are explicit.
class RangeAnalysis {
 public:
  RangeAnalysis(const Graph& graph, const Constants& constants, const GradientFlow& gradients,
                bool weights_move);

  const Facts& facts() const { return facts_; }
  /// Null for a node without any.
  const NodeHazards* hazards(const Node& node) const;
  /// The values of an argument that can show in the node's result. Under `where`, those at the
  /// positions where it is chosen.
  Range passed_on(const Node& node, unsigned argument) const;

 private:
  friend class Interpreter;

  Facts facts_;
  llvm::DenseMap<unsigned, NodeHazards> hazards_;
  llvm::DenseMap<unsigned, llvm::SmallVector<Range, 0>> passed_on_;
};

}  // namespace torchvet

#pragma once

#include <vector>

#include "passes/gradient_flow.h"
#include "passes/range/analysis.h"

namespace torchvet {

/// A hazard that matters, at the node where its NaN or infinity is born.
struct Fault {
  enum class Effect : uint8_t {
    Raises,
    Result,    ///< It reaches an output or stored state.
    Gradient,  ///< Those stay finite, and a parameter's gradient does not.
  };

  const Node* node;
  Hazard hazard;
  Effect effect;
  bool born_in_backward;
};

/// Follows each hazard to see whether it matters. A node has one fault at most.
std::vector<Fault> find_faults(const Graph& graph, const RangeAnalysis& ranges,
                               const GradientFlow& gradients);

}  // namespace torchvet

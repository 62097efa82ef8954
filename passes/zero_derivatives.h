#pragma once

#include "passes/constants.h"
#include "passes/gradient_flow.h"
#include "passes/range/analysis.h"

namespace torchvet {

/// Gradient flow that also stops where a derivative is 0 for the values that training can reach.
///
/// Zero at the first step is not enough, since a gate that starts at 0 opens. So parameters start
/// at their saved values, each may move once a gradient can reach it, and that is repeated until no
/// more can.
GradientFlow flow_during_training(const Graph& graph, const Constants& constants,
                                  const GradientFlow& autograd, const RangeAnalysis& as_saved);

}  // namespace torchvet

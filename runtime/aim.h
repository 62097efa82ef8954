#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "passes/rule.h"

namespace torchvet {

/// A tensor of the graph, and where the search wants some of its elements to be.
struct Aim {
  const Node* node;
  std::optional<unsigned> operand;  ///< The node's first result if absent.
  /// Either a point to hit, or with `outward` a direction to go in for as far as possible.
  double point = 0;
  int outward = 0;  ///< -1, 1, or 2 for either way.

  /// For each element, a distance that falls as it gets nearer. It is 0 at the point, and negative
  /// without end along a direction.
  at::Tensor distances(const at::Tensor& tensor) const;
};

/// Nothing for a fault that no distance leads to, such as an empty mean.
std::optional<Aim> aim_of(const Suspicion& suspicion, const Facts& facts);

}  // namespace torchvet

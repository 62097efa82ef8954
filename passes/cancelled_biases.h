#pragma once

#include <vector>

#include "ir/graph.h"

namespace torchvet {

/// A bias that only shifts what a normalisation or softmax then shifts back.
struct CancelledBias {
  const ModuleTensor* tensor;
  const Node* added_by;
  const Node* cancelled_by;
};

std::vector<CancelledBias> find_cancelled_biases(const Graph& graph);

}  // namespace torchvet

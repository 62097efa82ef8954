#pragma once

#include <optional>
#include <vector>

#include "ir/abstract.h"
#include "ir/graph.h"

namespace torchvet {

/// Answers the questions that need a tensor's contents, and so LibTorch.
class TensorOracle {
 public:
  TensorOracle() = default;
  TensorOracle(const TensorOracle&) = delete;
  TensorOracle& operator=(const TensorOracle&) = delete;
  virtual ~TensorOracle() = default;

  /// The saved elements of `graph.tensors[index]`, unless the archive has none.
  virtual std::optional<Abstract> summarise(size_t index) = 0;

  /// Computes a node whose inputs are module tensors or the results of earlier calls, and
  /// summarises its results. Returns nothing where that fails or would be costly.
  virtual std::optional<std::vector<Abstract>> fold(const Node& node) = 0;
};

}  // namespace torchvet

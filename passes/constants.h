#pragma once

#include <llvm/ADT/DenseMap.h>

#include <optional>
#include <vector>

#include "passes/tensor_oracle.h"

namespace torchvet {

/// What is known without any input: the saved module tensors, and exactly the subgraphs that
/// depend on constant ones alone. It also serves a clone of the graph.
class Constants {
 public:
  /// Without an oracle, only what the textual IR states is known.
  Constants(const Graph& graph, TensorOracle* oracle);

  /// The saved elements of `graph.tensors[index]`, if there are any.
  const std::optional<Abstract>& saved(size_t index) const { return saved_[index]; }
  /// Whether they hold a NaN, or an infinity that is no mask or sentinel.
  bool is_corrupt(size_t index) const { return corrupt_[index]; }
  /// Whether the graph assigns or writes to it.
  bool is_state(size_t index) const { return state_[index]; }
  /// The value's elements if it is the same on every run, or null.
  const Abstract* folded(const Value& value) const;

 private:
  void fold(const Block& block, TensorOracle& oracle, bool nested);

  std::vector<std::optional<Abstract>> saved_;
  std::vector<bool> corrupt_;
  std::vector<bool> state_;
  llvm::DenseMap<unsigned, Abstract> folded_;
};

}  // namespace torchvet

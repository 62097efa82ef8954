#pragma once

#include <llvm/ADT/DenseMap.h>

#include "bridge/model.h"
#include "passes/tensor_oracle.h"

namespace torchvet {

/// Reads a model's tensors for the passes. Large ones are scanned in chunks that leave memory
/// again.
class ModelOracle final : public TensorOracle {
 public:
  explicit ModelOracle(const Model& model) : model_(model) {}

  std::optional<Abstract> summarise(size_t index) override;
  std::optional<std::vector<Abstract>> fold(const Node& node) override;

 private:
  const Model& model_;
  llvm::DenseMap<const Value*, c10::IValue> known_;
  int64_t elements_folded_ = 0;
};

}  // namespace torchvet

#pragma once

#include <llvm/ADT/DenseMap.h>

#include "bridge/model.h"

namespace torchvet {

/// Which IR value each tensor of a live run is. It keeps no tensor's elements alive.
class LiveValues {
 public:
  void bind(const at::Tensor& tensor, Value* value);
  /// Null for a tensor that no recorded operator gave.
  Value* find(const at::Tensor& tensor) const;
  /// The value of another tensor that shows the same memory in the same way, as `.data` does.
  Value* find_twin(const at::Tensor& tensor) const;

 private:
  // A weak reference keeps an address from being used again.
  struct Bound {
    std::optional<c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>> tensor;
    Value* value = nullptr;
  };
  struct View {
    int64_t offset;
    Shape strides;
    Value* value;
  };
  struct Memory {
    std::optional<c10::weak_intrusive_ptr<c10::StorageImpl>> storage;
    std::vector<View> views;
  };

  llvm::DenseMap<const void*, Bound> tensors_;
  llvm::DenseMap<const void*, Memory> memories_;
};

}  // namespace torchvet

#include "bridge/model.h"

#include <llvm/ADT/StringRef.h>

namespace torchvet {

Storage storage_of(const at::Tensor& tensor) {
  Storage storage{.device = tensor.device().str()};
  if (tensor.layout() != at::kStrided || tensor.is_nested()) {
    storage.layout =
        tensor.is_nested() ? "nested" : llvm::StringRef(c10::str(tensor.layout())).lower();
    storage.is_dense = false;
    return storage;
  }
  storage.strides.assign(tensor.strides().begin(), tensor.strides().end());
  storage.offset = tensor.storage_offset();
  storage.is_dense = tensor.is_non_overlapping_and_dense();
  return storage;
}

}  // namespace torchvet

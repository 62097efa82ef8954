#include "frontend/live/values.h"

#include <llvm/ADT/STLExtras.h>

#include "bridge/values.h"

namespace torchvet {
namespace {

bool is_plain(const at::Tensor& tensor) {
  return tensor.has_storage() && tensor.layout() == at::kStrided && !tensor.is_nested();
}

Shape strides_of(const at::Tensor& tensor) {
  return {tensor.strides().begin(), tensor.strides().end()};
}

}  // namespace

void LiveValues::bind(const at::Tensor& tensor, Value* value) {
  Bound& bound = tensors_[tensor.unsafeGetTensorImpl()];
  bound.tensor.emplace(tensor.getIntrusivePtr());
  bound.value = value;
  if (!is_plain(tensor)) return;
  Memory& memory = memories_[tensor.storage().unsafeGetStorageImpl()];
  memory.storage = tensor.storage().getWeakStorageImpl();
  memory.views.push_back({tensor.storage_offset(), strides_of(tensor), value});
}

Value* LiveValues::find(const at::Tensor& tensor) const {
  return tensors_.lookup(tensor.unsafeGetTensorImpl()).value;
}

Value* LiveValues::find_twin(const at::Tensor& tensor) const {
  const auto memory =
      is_plain(tensor) ? memories_.find(tensor.storage().unsafeGetStorageImpl()) : memories_.end();
  if (memory == memories_.end()) return nullptr;
  const Type type = type_of(tensor);
  for (const View& view : memory->second.views) {
    const Type& known = view.value->type;
    if (view.offset == tensor.storage_offset() && view.strides == strides_of(tensor) &&
        known.join(type) == known) {
      return view.value;
    }
  }
  return nullptr;
}

}  // namespace torchvet

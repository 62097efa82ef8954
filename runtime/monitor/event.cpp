#include "runtime/monitor/event.h"

namespace torchvet::monitor {

c10::StorageImpl* storage_of(const at::Tensor& tensor) {
  return tensor.has_storage()
             ? tensor.unsafeGetTensorImpl()->unsafe_storage().unsafeGetStorageImpl()
             : nullptr;
}

bool is_watchable(const at::Tensor& tensor) {
  if (!tensor.defined() || !(tensor.is_floating_point() || tensor.is_complex()) || tensor.is_meta())
    return false;
  if (tensor.key_set().has_any(c10::python_ks | c10::functorch_transforms_ks) || tensor.is_nested())
    return false;
  // A sharded parameter keeps its shape while its memory is given back.
  const c10::StorageImpl* storage = storage_of(tensor);
  return tensor.numel() > 0 && (storage == nullptr || storage->nbytes() > 0);
}

Sighting::Sighting(const at::Tensor& tensor, int index)
    : storage(
          c10::intrusive_ptr<c10::StorageImpl>::unsafe_reclaim_from_nonowning(storage_of(tensor))),
      dtype(tensor.scalar_type()),
      sizes(tensor.sizes().begin(), tensor.sizes().end()),
      fills_storage(key() != nullptr && tensor.nbytes() == key()->nbytes() &&
                    tensor.is_non_overlapping_and_dense()),
      index(index) {}

}  // namespace torchvet::monitor

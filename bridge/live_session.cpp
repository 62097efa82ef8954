#include "bridge/live_session.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty.h>

#include "bridge/autocast.h"
#include "bridge/values.h"
#include "ir/op_table.h"

namespace torchvet {
namespace {

at::Tensor bytes_of(const c10::Storage& storage) {
  return at::empty({0}, at::dtype(at::kByte).device(storage.device())).set_(storage);
}

}  // namespace

at::Tensor copy_of_input(const at::Tensor& input, const at::Tensor& values) {
  return values.detach().to(input.device()).clone().requires_grad_(input.requires_grad());
}

std::optional<DType> active_autocast() {
  for (const at::DeviceType device : {at::kCPU, at::kCUDA}) {
    if (at::autocast::is_autocast_enabled(device))
      return from_torch(at::autocast::get_autocast_dtype(device));
  }
  return std::nullopt;
}

void for_each_tensor_in(const c10::IValue& value,
                        llvm::function_ref<void(const at::Tensor&)> visit) {
  if (value.isTensor() && value.toTensor().defined()) visit(value.toTensor());
  if (!value.isList()) return;
  for (const c10::IValue& element : value.toListRef()) for_each_tensor_in(element, visit);
}

LiveSession::LiveSession(LiveModel& model, const std::vector<HeldTensor>& held) : model_(model) {
  const auto protect = [&](const at::Tensor& tensor) {
    if (has_data(tensor) && tensor.has_storage() && !tensor.key_set().has(c10::DispatchKey::Python))
      held_[tensor.storage().unsafeGetStorageImpl()].first = tensor.storage();
  };
  for (const HeldTensor& one : held) {
    protect(one.tensor);
    if (one.tensor.is_leaf()) protect(one.tensor.grad());
  }
}

LiveSession::~LiveSession() {
  for (const auto& [key, entry] : held_) {
    const auto& [storage, backup] = entry;
    if (backup.defined()) bytes_of(storage).narrow(0, 0, backup.numel()).copy_(backup);
  }
}

void LiveSession::back_up(const at::Tensor& tensor) {
  if (!tensor.has_storage()) return;
  const auto found = held_.find(tensor.storage().unsafeGetStorageImpl());
  if (found == held_.end()) return;
  auto& [storage, backup] = found->second;
  if (!backup.defined()) backup = bytes_of(storage).clone();
}

void LiveSession::back_up_written(const c10::FunctionSchema& schema, const Stack& stack) {
  for (size_t i = 0; i < stack.size(); ++i) {
    const c10::Argument& formal = schema.arguments()[i];
    // Normalisation layers update their statistics without saying so.
    const bool written = formal.alias_info() != nullptr ? formal.alias_info()->isWrite()
                                                        : formal.name().starts_with("running_");
    if (written) for_each_tensor_in(stack[i], [&](const at::Tensor& tensor) { back_up(tensor); });
  }
}

Site LiveSession::next_site(const void* op) {
  location_ = model_.here();
  return {location_.stack.get(), op, occurrences_[{location_.stack.get(), op}]++};
}

void LiveSession::intercept(const c10::OperatorHandle& op, Stack& stack) {
  const c10::FunctionSchema& schema = op.schema();
  back_up_written(schema, stack);
  if (!observing_) return op.callBoxed(stack);
  // Autocast may treat the whole otherwise than its parts.
  const bool is_autocast =
      active_autocast() && (op.hasKernelForDispatchKey(c10::DispatchKey::AutocastCPU) ||
                            op.hasKernelForDispatchKey(c10::DispatchKey::AutocastCUDA));
  // The parts of a sparse operator depend on a layout, which a stand-in device does not show.
  const bool is_sparse = schema.name().contains("sparse");
  if (is_composite(op) && !is_autocast && !is_sparse &&
      find_op(op_name(schema), schema.overload_name()) == nullptr) {
    return call_in_parts(op, stack, *this);
  }
  on_call(op, stack, next_site(&schema));
}

}  // namespace torchvet

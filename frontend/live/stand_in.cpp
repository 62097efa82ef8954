#include "frontend/live/stand_in.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/zeros.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include "bridge/live_session.h"

namespace torchvet {
namespace {

/// Python sets up no runtime for this kind of device, and autocast knows it.
constexpr auto kType = c10::DeviceType::IPU;

auto& guard_slot() { return c10::impl::device_guard_impl_registry[static_cast<size_t>(kType)]; }

/// The CPU tensor travels in the storage, so that it survives `.data` and `nn.Parameter`.
at::Tensor stand_in_for(const at::Tensor& data) {
  c10::DataPtr pointer(
      nullptr, new at::Tensor(data), [](void* held) { delete static_cast<at::Tensor*>(held); },
      StandIn::device());
  c10::Storage storage(c10::Storage::use_byte_size_t(), 0, std::move(pointer));
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(c10::DispatchKey::IPU), data.dtype());
  if (data.layout() == at::kStrided) {
    tensor.unsafeGetTensorImpl()->set_sizes_and_strides(data.sizes(), data.strides());
  } else {
    tensor.unsafeGetTensorImpl()->set_sizes_contiguous(data.sizes());
  }
  return tensor;
}

c10::IValue map_tensors(const c10::IValue& value,
                        llvm::function_ref<at::Tensor(const at::Tensor&)> map) {
  if (value.isTensor()) return value.toTensor().defined() ? map(value.toTensor()) : value;
  if (!value.isList()) return value;
  c10::impl::GenericList list(value.toList().elementType());
  for (const c10::IValue& element : value.toListRef()) list.push_back(map_tensors(element, map));
  return list;
}

/// A device argument decides, then the tensor that is converted to, and else any operand.
bool has_results_there(const c10::FunctionSchema& schema, const Stack& stack) {
  bool any = false;
  for (const c10::IValue& argument : stack) {
    if (argument.isDevice()) return argument.toDevice().type() == kType;
    for_each_tensor_in(argument, [&](const at::Tensor& tensor) { any |= StandIn::holds(tensor); });
  }
  const bool converts = schema.name() == "aten::type_as" ||
                        (schema.name() == "aten::to" && schema.overload_name() == "other");
  return converts ? StandIn::holds(stack[1].toTensor()) : any;
}

/// Accelerators have kernels for more dtypes than the CPU, which then computes in float64.
void call_on_cpu(const c10::OperatorHandle& op, Stack& stack) {
  const at::NoGradGuard no_grad;
  const Stack arguments = stack;
  try {
    op.callBoxed(stack);
  } catch (const c10::Error& error) {
    const std::string_view reason = error.what_without_backtrace();
    std::optional<c10::ScalarType> missing;
    stack.clear();
    for (const c10::IValue& argument : arguments) {
      stack.push_back(map_tensors(argument, [&](const at::Tensor& tensor) {
        const std::string refusal = c10::str("not implemented for '", tensor.scalar_type(), "'");
        if (!reason.contains(refusal)) return tensor;
        missing = tensor.scalar_type();
        return tensor.to(tensor.is_complex() ? at::kComplexDouble : at::kDouble);
      }));
    }
    if (!missing) throw;
    op.callBoxed(stack);
    for (c10::IValue& result : stack) {
      result = map_tensors(result, [&](const at::Tensor& tensor) {
        const auto wide = c10::isComplexType(*missing) ? at::kComplexDouble : at::kDouble;
        return tensor.scalar_type() == wide ? tensor.to(*missing) : tensor;
      });
    }
  }
}

bool needs_gradient(const c10::FunctionSchema& schema, const Stack& stack) {
  bool any = false;
  for (const c10::IValue& argument : stack)
    for_each_tensor_in(argument, [&](const at::Tensor& tensor) { any |= tensor.requires_grad(); });
  return any && at::GradMode::is_enabled() && schema.name() != "aten::detach";
}

}  // namespace

StandIn::StandIn() {
  static const c10::impl::NoOpDeviceGuardImpl<kType> kGuard;
  replaced_guard_ = guard_slot().exchange(&kGuard);
}

StandIn::~StandIn() {
  guard_slot() = static_cast<const c10::impl::DeviceGuardImplInterface*>(replaced_guard_);
}

c10::Device StandIn::device() { return {kType, 0}; }

at::Tensor StandIn::data_of(const at::Tensor& tensor) {
  if (tensor.is_meta()) return at::zeros(tensor.sizes(), tensor.options().device(at::kCPU));
  if (!holds(tensor)) return tensor.is_cpu() ? tensor : tensor.cpu();
  return *static_cast<const at::Tensor*>(tensor.storage().data_ptr().get_context());
}

void StandIn::call(const c10::OperatorHandle& op, Stack& stack) {
  const c10::FunctionSchema& schema = op.schema();
  // Module.to() asks this, and on a no makes new parameters instead of changing the user's.
  if (schema.name() == "aten::_has_compatible_shallow_copy_type") return op.callBoxed(stack);
  const bool there = has_results_there(schema, stack);
  // Autograd records nothing here, but hooks and checkpoints look at the flag.
  const bool tracked = needs_gradient(schema, stack);
  std::vector<std::pair<at::Tensor, at::Tensor>> operands;
  at::Tensor crossing;  // What a conversion would hand back as it is, but for the devices.
  for (size_t i = 0; i < stack.size(); ++i) {
    const c10::AliasInfo* alias = schema.arguments()[i].alias_info();
    const bool written = alias != nullptr && alias->isWrite();
    if (stack[i].isDevice()) stack[i] = c10::Device(c10::kCPU);
    stack[i] = map_tensors(stack[i], [&](const at::Tensor& tensor) {
      at::Tensor data = data_of(tensor);
      if (written ||
          (alias != nullptr && holds(tensor) == there && schema.name() != "aten::detach"))
        operands.emplace_back(data, tensor);
      if (i == 0 && holds(tensor) != there) crossing = data;
      return data;
    });
  }
  call_on_cpu(op, stack);
  for (c10::IValue& result : stack) {
    result = map_tensors(result, [&](const at::Tensor& data) {
      for (const auto& [given, original] : operands) {
        if (!given.is_same(data)) continue;
        if (holds(original) && original.sizes() != data.sizes()) {
          original.unsafeGetTensorImpl()->set_sizes_and_strides(data.sizes(), data.strides());
        }
        return original;
      }
      // A transfer copies, so that no write on the stand-in reaches the user's tensors.
      at::Tensor own = data.is_same(crossing) ? data.detach().clone() : data;
      if (!there) return own;
      at::Tensor moved = stand_in_for(own);
      if (tracked && data.is_floating_point()) moved.set_requires_grad(true);
      return moved;
    });
  }
}

}  // namespace torchvet

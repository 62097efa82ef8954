#include "runtime/on_device.h"

#include <ATen/Context.h>
#include <ATen/core/function_schema.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/ScopeExit.h>

#include "bridge/autocast.h"
#include "ir/text.h"

namespace torchvet {
namespace {

/// Operands that decide a result's shape.
bool stays_on_cpu(const c10::FunctionSchema& schema, const c10::Argument& formal) {
  return has_word("batch_sizes tensor_indices_or_sections", formal.name()) ||
         (formal.name() == "lengths" && schema.name() == "aten::_pack_padded_sequence");
}

/// An operator takes a CPU scalar beside any device's tensors, and then need not wait to read it.
void move(c10::IValue& value, c10::Device device, bool scalars_too) {
  if (value.isTensor() && value.toTensor().defined()) {
    const at::Tensor& tensor = value.toTensor();
    if (tensor.device() != device && (scalars_too || tensor.dim() > 0)) value = tensor.to(device);
  } else if (value.isList()) {
    const c10::impl::GenericList list = value.toList().copy();
    for (size_t i = 0; i < list.size(); ++i) {
      c10::IValue element = list.get(i);
      move(element, device, /*scalars_too=*/true);
      list.set(i, std::move(element));
    }
    value = list;
  }
}

}  // namespace

void call_on(c10::Device device, const TorchOperator& op, Stack& stack) {
  const c10::FunctionSchema& schema = op.schema();
  if (device.is_cpu()) return op.call(stack);
  if (schema.name() == "aten::cpu") return;
  for (size_t i = 0; op.is_tensor_kernel() && i < schema.arguments().size(); ++i) {
    const bool to_cpu = stays_on_cpu(schema, schema.arguments()[i]);
    move(stack[i], to_cpu ? at::kCPU : device, to_cpu);
  }
  // cuDNN's recurrent layers have no backward in eval mode, and warn of weights that lie apart.
  at::Context& context = at::globalContext();
  const auto restore_cudnn = llvm::make_scope_exit(
      [&, was_enabled = context.userEnabledCuDNN()] { context.setUserEnabledCuDNN(was_enabled); });
  if (has_word("aten::gru aten::lstm aten::rnn_relu aten::rnn_tanh", schema.name()))
    context.setUserEnabledCuDNN(false);
  if (!at::autocast::is_autocast_enabled(at::kCPU)) return op.call(stack);

  const auto set_autocast = [&](bool enabled, c10::ScalarType dtype) {
    at::autocast::set_autocast_enabled(device.type(), enabled);
    at::autocast::set_autocast_dtype(device.type(), dtype);
  };
  const auto restore = llvm::make_scope_exit(
      std::bind_front(set_autocast, at::autocast::is_autocast_enabled(device.type()),
                      at::autocast::get_autocast_dtype(device.type())));
  set_autocast(true, at::autocast::get_autocast_dtype(at::kCPU));
  op.call(stack);
}

Seeded::Seeded(c10::Device device, uint64_t seed) {
  const auto keep = [&](c10::Device owner) {
    const at::Generator& generator = at::globalContext().defaultGenerator(owner);
    states_.emplace_back(generator, generator.get_state());
  };
  keep(at::kCPU);
  if (!device.is_cpu()) keep(device);
  for (auto& [generator, state] : states_) generator.set_current_seed(seed);
}

Seeded::~Seeded() {
  try {
    for (auto& [generator, state] : states_) generator.set_state(state);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the device has stopped working
  }
}

}  // namespace torchvet

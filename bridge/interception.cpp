#include "bridge/interception.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

namespace torchvet {
namespace {

/// PyTorch itself registers nothing for this key.
constexpr auto kKey = c10::DispatchKey::TESTING_ONLY_GenericWrapper;
constexpr auto kComposite = c10::DispatchKey::CompositeImplicitAutograd;

thread_local Interceptor* current = nullptr;

void set_current(Interceptor* interceptor) {
  current = interceptor;
  c10::impl::tls_set_dispatch_key_included(kKey, interceptor != nullptr);
}

void fallback(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
  // A thread of autograd's inherits the key, but not the interceptor.
  Interceptor* interceptor = current;
  // Under vmap or grad of torch.func, the call comes again with the tensors unwrapped.
  const bool is_transformed =
      c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::FuncTorchDynamicLayerFrontMode);
  if (interceptor == nullptr || is_transformed) {
    op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kKey), stack);
    return;
  }
  Stack own = torch::jit::pop(*stack, op.schema().arguments().size());
  const Interception off(nullptr);
  interceptor->intercept(op, own);
  std::ranges::move(own, std::back_inserter(*stack));
}

}  // namespace

Interception::Interception(Interceptor* interceptor) : outer_(current) {
  static const torch::Library kRegistration = [] {
    torch::Library library(torch::Library::IMPL, "_", kKey, __FILE__, __LINE__);
    library.fallback(torch::CppFunction::makeFromBoxedFunction<&fallback>());
    return library;
  }();
  set_current(interceptor);
}

Interception::~Interception() { set_current(outer_); }

bool is_composite(const c10::OperatorHandle& op) { return op.hasKernelForDispatchKey(kComposite); }

void call_in_parts(const c10::OperatorHandle& op, Stack& stack, Interceptor& interceptor) {
  const Interception on(&interceptor);
  op.callBoxedForDispatchKey(kComposite, stack);
}

}  // namespace torchvet

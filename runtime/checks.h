#pragma once

namespace torchvet {

/// Makes the operators of instrumented archives known to LibTorch, once:
///
///     torchvet::check(Tensor x, str site, int flags, float? low, float? high) -> ()
///     torchvet::checked(t x, str site, int flags, float? low, float? high) -> t
///
/// The second is for TorchScript, and takes and returns any nesting of tensors. `flags` are those
/// of ir/check_plan.h.
void register_checks();

}  // namespace torchvet

#pragma once

#include <c10/core/impl/LocalDispatchKeySet.h>

namespace torchvet::monitor {

/// PyTorch itself registers nothing for this key. It comes before autocast and autograd, so
/// `linear` arrives whole, and autograd's threads inherit it.
inline constexpr auto kMonitorKey = c10::DispatchKey::TESTING_ONLY_GenericMode;

/// Hides this thread's calls from `trap` and `watch` for as long as it lives.
struct Unmonitored : c10::impl::ExcludeDispatchKeyGuard {
  Unmonitored() : ExcludeDispatchKeyGuard(kMonitorKey) {}
  static bool is_in_force() { return c10::impl::tls_is_dispatch_key_excluded(kMonitorKey); }
};

}  // namespace torchvet::monitor

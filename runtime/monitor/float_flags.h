#pragma once

#include <ATen/core/Tensor.h>

#include "runtime/monitor/operator_traits.h"

namespace torchvet::monitor {

/// The processor notes each NaN and infinity that its arithmetic makes. Where those flags can be
/// trusted, asking for them replaces a pass over a result.
struct FloatFlags {
  bool made_nan = true;
  bool made_inf = true;

  bool any() const { return made_nan || made_inf; }

  enum class Threads : uint8_t { Own, WithWorkers };

  /// Those raised since the last call, on this thread and on LibTorch's workers for it.
  static FloatFlags take(Threads threads = Threads::WithWorkers);
  /// Those that elementwise operators on these tensors use.
  static Threads threads_for(c10::ArrayRef<at::Tensor> tensors);
  /// Whether the tensor's arithmetic is the processor's own. Halves are rounded in software.
  static bool cover(const at::Tensor& tensor);
  /// Whether a fault on a worker shows in the flags, which is up to the build. It is tried once.
  static bool are_kept(Arithmetic arithmetic = Arithmetic::LibTorch);
};

/// Below this many elements, scanning is cheaper than waking the workers twice.
inline constexpr int64_t kWorthFlags = 1 << 15;

}  // namespace torchvet::monitor

#include "runtime/monitor/float_flags.h"

#include <ATen/Parallel.h>
#include <ATen/ops/ones.h>

#include <atomic>
#include <cfenv>

#include "runtime/probe_queue.h"

namespace torchvet::monitor {
namespace {

constexpr int kInfinityFlags = FE_OVERFLOW | FE_DIVBYZERO;

bool last_worker_keeps_flags() {
  const c10::impl::ExcludeDispatchKeyGuard plain(c10::python_ks);
  const at::Tensor divisor =
      at::ones(4 * kWorthFlags, at::TensorOptions(at::kFloat).device(at::kCPU));
  divisor.data_ptr<float>()[divisor.numel() - 1] = 0;
  FloatFlags::take();
  divisor.div_(divisor);
  return FloatFlags::take().made_nan;
}

}  // namespace

FloatFlags FloatFlags::take() {
  std::atomic<int> all = 0;
  at::parallel_for(0, at::get_num_threads(), 1, [&](int64_t, int64_t) {
    if (const int raised = std::fetestexcept(FE_INVALID | kInfinityFlags)) {
      all |= raised;
      std::feclearexcept(raised);
    }
  });
  return {(all & FE_INVALID) != 0, (all & kInfinityFlags) != 0};
}

bool FloatFlags::cover(const at::Tensor& tensor) {
  return (tensor.scalar_type() == at::kFloat || tensor.scalar_type() == at::kDouble) &&
         tensor.layout() == at::kStrided && !is_deferred(tensor);
}

bool FloatFlags::are_kept() {
  if (at::get_num_threads() == 1) return true;
  static const bool kKept = last_worker_keeps_flags();
  return kKept;
}

}  // namespace torchvet::monitor

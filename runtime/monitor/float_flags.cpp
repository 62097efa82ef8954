#include "runtime/monitor/float_flags.h"

#include <ATen/Parallel.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/ones.h>

#include <atomic>
#include <cfenv>

#include "runtime/probe_queue.h"

namespace torchvet::monitor {
namespace {

constexpr int kInfinityFlags = FE_OVERFLOW | FE_DIVBYZERO;

/// Whether it shows that `compute` overflows in the last element, which a worker takes.
template <typename Compute>
bool shows_overflow(Compute compute) {
  const c10::impl::ExcludeDispatchKeyGuard plain(c10::python_ks | c10::autocast_dispatch_keyset);
  const at::Tensor x = at::ones({8, 16, 32, 32}, at::TensorOptions(at::kFloat).device(at::kCPU));
  x.data_ptr<float>()[x.numel() - 1] = 1e30;
  FloatFlags::take();
  compute(x);
  return FloatFlags::take().made_inf;
}

bool matrix_libraries_show_overflow() {
  return shows_overflow([](const at::Tensor& x) { x.view({256, -1}).mm(x.view({-1, 256})); }) &&
         shows_overflow(
             [](const at::Tensor& x) { at::conv2d(x, x.new_full({16, 16, 3, 3}, 1e30)); });
}

}  // namespace

FloatFlags FloatFlags::take(Threads threads) {
  std::atomic<int> all = 0;
  at::parallel_for(0, threads == Threads::Own ? 1 : at::get_num_threads(), 1,
                   [&](int64_t, int64_t) {
                     if (const int raised = std::fetestexcept(FE_INVALID | kInfinityFlags)) {
                       all |= raised;
                       std::feclearexcept(raised);
                     }
                   });
  return {(all & FE_INVALID) != 0, (all & kInfinityFlags) != 0};
}

FloatFlags::Threads FloatFlags::threads_for(c10::ArrayRef<at::Tensor> tensors) {
  const auto is_large = [](const at::Tensor& one) { return one.numel() >= kWorthFlags; };
  return std::ranges::any_of(tensors, is_large) ? Threads::WithWorkers : Threads::Own;
}

bool FloatFlags::cover(const at::Tensor& tensor) {
  return (tensor.scalar_type() == at::kFloat || tensor.scalar_type() == at::kDouble) &&
         tensor.layout() == at::kStrided && !is_deferred(tensor);
}

bool FloatFlags::are_kept(Arithmetic arithmetic) {
  if (arithmetic == Arithmetic::Unknown) return false;
  if (at::get_num_threads() > 1) {
    static const bool kByWorkers = shows_overflow([](const at::Tensor& x) { x.mul_(x); });
    if (!kByWorkers) return false;
  }
  if (arithmetic == Arithmetic::LibTorch) return true;
  static const bool kByLibraries = matrix_libraries_show_overflow();
  return kByLibraries;
}

}  // namespace torchvet::monitor

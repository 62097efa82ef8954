#include "runtime/monitor/plain_step.h"

namespace torchvet::monitor {

bool begin_plain_step(Monitor& monitor, c10::ArrayRef<at::Tensor> weights) {
  if (!monitor.has_seen_backward.exchange(false) || monitor.trap() != Trap::NaN) return false;
  for (const at::Tensor& weight : weights) {
    const at::Tensor& gradient = weight.grad();
    if (!gradient.defined()) continue;
    if (!is_watchable(weight) || !FloatFlags::cover(weight) || !FloatFlags::cover(gradient) ||
        monitor.ledger.suspects({weight, gradient}))
      return false;
  }
  if (!FloatFlags::are_kept()) return false;
  FloatFlags::take(FloatFlags::threads_for(weights));
  monitor.set_standing_back(true);
  return true;
}

void end_plain_step(Monitor& monitor, c10::ArrayRef<at::Tensor> weights) {
  monitor.set_standing_back(false);
  const FloatFlags flags = FloatFlags::take(FloatFlags::threads_for(weights));
  if (!flags.any()) return;
  static const Traits kStep{.name = "optimizer.step"};
  const auto look = [&](const at::Tensor& tensor) {
    return monitor.ledger.look(tensor, Sighting::kNoIndex, false);
  };
  for (const at::Tensor& weight : weights) {
    if (!weight.grad().defined()) continue;
    monitor.ledger.enter({.op = &kStep,
                          .computes = true,
                          .flags = flags,
                          .operands = {look(weight.grad())},
                          .results = {look(weight)},
                          .site = Monitor::sites().here(),
                          .trap = monitor.trap()},
                         false);
  }
}

}  // namespace torchvet::monitor

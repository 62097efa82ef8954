#include "runtime/slots.h"

#include <ATen/core/grad_mode.h>

#include "runtime/probe.h"

namespace torchvet {

void Slots::record(size_t slot, const Summary& summary) {
  Slot& own = state_->slots[slot];
  own.seen = own.seen.join(summary);
  const uint64_t now = ++state_->clock;
  if (summary.nan) own.first_nan = std::min(own.first_nan, now);
  if (summary.has_inf()) own.first_inf = std::min(own.first_inf, now);
}

void Slots::scan(size_t slot, const at::Tensor& tensor) { record(slot, probe(tensor)); }

at::Tensor Slots::tap_gradient(size_t slot, const at::Tensor& tensor, bool on_alias) {
  if (!tensor.defined() || !tensor.requires_grad() || !at::GradMode::is_enabled()) return tensor;
  at::Tensor tapped = on_alias && tensor.layout() == at::kStrided ? tensor.alias() : tensor;
  // A hook on a leaf would stay on the user's parameter.
  if (!tapped.is_leaf()) {
    tapped.register_hook(
        [slots = *this, slot](const at::Tensor& gradient) { Slots(slots).scan(slot, gradient); });
  }
  return tapped;
}

}  // namespace torchvet

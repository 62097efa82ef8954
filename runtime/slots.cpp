#include "runtime/slots.h"

#include <ATen/core/grad_mode.h>

#include <mutex>
#include <ranges>

#include "bridge/operators.h"
#include "runtime/probe.h"
#include "runtime/probe_queue.h"

namespace torchvet {
namespace {

/// Bounds the memory of a long loop.
constexpr size_t kMostUnread = 1 << 16;

}  // namespace

struct Slots::State {
  struct Stamp {
    size_t slot;
    uint64_t time;
  };

  std::mutex mutex;
  std::vector<Slot> slots;
  uint64_t clock = 0;
  ProbeQueue queue;
  std::vector<Stamp> unread;  ///< For the queue's readings.

  void enter(Stamp stamp, const Summary& summary) {
    Slot& own = slots[stamp.slot];
    own.seen = own.seen.join(summary);
    if (summary.nan) own.first_nan = std::min(own.first_nan, stamp.time);
    if (summary.has_inf()) own.first_inf = std::min(own.first_inf, stamp.time);
  }

  /// Returns the readings that were pushed after those of the slots.
  std::vector<Reading> read() {
    const std::vector<Stamp> stamps = std::exchange(unread, {});
    std::vector<Reading> readings = queue.read();
    for (const auto& [stamp, reading] : std::views::zip(stamps, readings))
      enter(stamp, reading.summary);
    readings.erase(readings.begin(), readings.begin() + std::ssize(stamps));
    return readings;
  }
};

Slots::Slots(size_t count) : state_(std::make_shared<State>()) { state_->slots.resize(count); }

void Slots::record(size_t slot, const Summary& summary) {
  const std::scoped_lock lock(state_->mutex);
  state_->enter({slot, ++state_->clock}, summary);
}

void Slots::scan(size_t slot, const at::Tensor& tensor) {
  if (!is_deferred(tensor)) return record(slot, probe(tensor));
  const std::scoped_lock lock(state_->mutex);
  state_->queue.push(tensor);
  state_->unread.push_back({slot, ++state_->clock});
  if (state_->unread.size() == kMostUnread) state_->read();
}

void Slots::read_into(Run& run) const {
  const std::scoped_lock lock(state_->mutex);
  run.gradients_seen.resize(run.gradients.size());
  try {
    state_->queue.push(run.gradients);
    std::ranges::transform(state_->read(), run.gradients_seen.begin(), &Reading::summary);
  } catch (const std::exception& error) {
    run.failure = {Failure::Kind::Raised, std::nullopt, reason_of(error)};
  }
  run.slots = state_->slots;
}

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

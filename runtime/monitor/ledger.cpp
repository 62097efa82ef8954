#include "runtime/monitor/ledger.h"

#include <llvm/ADT/STLExtras.h>

#include "runtime/probe.h"

namespace torchvet::monitor {
namespace {

/// A run without optimizer steps is settled after this many entries.
constexpr size_t kMostWaiting = 1 << 15;

Bad worst_in(const Summary& summary) { return summary.nan ? Bad::NaN : Bad::Inf; }

}  // namespace

bool Ledger::suspects(c10::ArrayRef<at::Tensor> tensors) {
  if (origins_.empty()) return false;
  const std::scoped_lock lock(mutex_);
  return llvm::any_of(tensors,
                      [&](const at::Tensor& tensor) { return origins_.knows(storage_of(tensor)); });
}

OriginPtr Ledger::nan_origin(c10::ArrayRef<at::Tensor> tensors) {
  const std::scoped_lock lock(mutex_);
  for (const at::Tensor& tensor : tensors) {
    if (OriginPtr origin = origins_.of(Sighting(tensor), Bad::NaN)) return origin;
  }
  return nullptr;
}

Sighting Ledger::look(const at::Tensor& tensor, int index, bool may_recall) {
  Sighting sighting(tensor, index);
  if (!is_deferred(tensor)) {
    sighting.seen = probe(tensor);
    return sighting;
  }
  if (is_capturing(tensor)) return sighting;
  const std::scoped_lock lock(mutex_);
  const auto known = sighting.fills_storage ? readings_.find(sighting.key()) : readings_.end();
  if (may_recall && trusts_readings_ && known != readings_.end() &&
      known->second.dtype == sighting.dtype) {
    sighting.ticket = known->second.ticket;
    return sighting;
  }
  sighting.ticket = first_ticket_ + queue_.push(tensor);
  if (known != readings_.end()) readings_.erase(known);
  if (sighting.fills_storage) readings_.try_emplace(sighting.key(), sighting);
  return sighting;
}

void Ledger::forget_readings(c10::ArrayRef<at::Tensor> written) {
  const std::scoped_lock lock(mutex_);
  for (const at::Tensor& tensor : written) readings_.erase(storage_of(tensor));
}

bool Ledger::enter(Event event, bool is_deferred) {
  std::unique_lock lock(mutex_);
  event.clock = ++clock_;
  const bool stays_open = event.trap != Trap::Nothing && !event.derivative.empty();
  if (stays_open) {
    DerivativeEnd& open =
        open_derivatives_.try_emplace(std::this_thread::get_id(), DerivativeEnd{{}, clock_})
            .first->second;
    llvm::append_range(open.survivors, event.results);
    open.is_deferred |= is_deferred;
  }
  add(std::move(event), is_deferred, lock);
  return stays_open;
}

void Ledger::end_derivative() {
  std::unique_lock lock(mutex_);
  auto open = open_derivatives_.extract(std::this_thread::get_id());
  if (open.empty()) return;
  llvm::erase_if(open.mapped().survivors,
                 [](const Sighting& one) { return one.storage.expired(); });
  const bool is_deferred = open.mapped().is_deferred;
  add(std::move(open.mapped()), is_deferred, lock);
}

void Ledger::mark_uninitialised(const at::Tensor& tensor) {
  std::unique_lock lock(mutex_);
  add(Allocation{Sighting(tensor)}, is_deferred(tensor), lock);
}

void Ledger::expect(c10::ArrayRef<at::Tensor> tensors, Fingerprint fingerprint, Judge judge) {
  Expectation expectation{.judge = std::move(judge)};
  expectation.tensors.reserve(tensors.size());
  for (const at::Tensor& tensor : tensors) expectation.tensors.emplace_back(tensor);
  const bool must_wait = llvm::any_of(tensors, is_deferred);
  if (must_wait && is_capturing(tensors.front())) return;
  if (!must_wait) {
    ProbeQueue at_once;
    at_once.push(tensors, fingerprint);
    expectation.readings = at_once.read();
  }
  std::unique_lock lock(mutex_);
  if (must_wait) expectation.first_in_queue = queue_.push(tensors, fingerprint);
  add(std::move(expectation), must_wait, lock);
}

void Ledger::settle() {
  std::unique_lock lock(mutex_);
  settle(lock);
}

uint64_t Ledger::clock() {
  const std::scoped_lock lock(mutex_);
  return clock_;
}

OriginPtr Ledger::take_last_in_backward() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(last_in_backward_, nullptr);
}

void Ledger::add(Entry entry, bool is_deferred, std::unique_lock<std::mutex>& lock) {
  if (is_deferred) {
    waiting_.push_back(std::move(entry));
    if (waiting_.size() >= kMostWaiting && std::holds_alternative<Event>(waiting_.back()))
      settle(lock);
    return;
  }
  Calls calls;
  std::visit([&](auto& one) { apply(one, {}, calls); }, entry);
  if (waiting_.empty()) origins_.sweep();
  lock.unlock();
  for (const auto& call : calls) call();
}

void Ledger::settle(std::unique_lock<std::mutex>& lock) {
  const std::vector<Reading> readings = queue_.read();
  Calls calls;
  for (Entry& entry : waiting_) std::visit([&](auto& one) { apply(one, readings, calls); }, entry);
  waiting_.clear();
  first_ticket_ += readings.size();
  readings_.clear();
  trusts_readings_ = true;
  origins_.sweep();
  lock.unlock();
  for (const auto& call : calls) call();
}

void Ledger::apply(Event& event, const std::vector<Reading>& readings, Calls& calls) {
  for (Sighting& tensor : llvm::concat<Sighting>(event.operands, event.results)) {
    if (!tensor.ticket) continue;
    // Another thread may have settled while this call ran.
    if (*tensor.ticket < first_ticket_) return;
    tensor.seen = readings.at(*tensor.ticket - first_ticket_).summary;
  }
  const OriginPtr birth = origins_.follow(event);
  if (event.derivative.empty()) trap(birth, calls);
  if (!event.is_in_backward) return;
  for (const Sighting& result : event.results) {
    if (result.seen && result.seen->is_finite()) continue;
    // A sparse result has no storage to follow.
    const bool is_lost = result.key() == nullptr && !event.operands.empty();
    for (const Bad bad : {Bad::Inf, Bad::NaN}) {
      const OriginPtr origin = origins_.of(is_lost ? event.operands.back() : result, bad);
      if (origin && origin->is_made_here() && origin->event.derivative != event.derivative)
        last_in_backward_ = origin;
    }
  }
}

void Ledger::apply(Allocation& allocation, const std::vector<Reading>& /*readings*/,
                   Calls& /*calls*/) {
  origins_.mark_uninitialised(allocation.tensor);
}

void Ledger::apply(DerivativeEnd& end, const std::vector<Reading>& /*readings*/, Calls& calls) {
  for (const Bad bad : {Bad::NaN, Bad::Inf}) {
    for (const Sighting& tensor : end.survivors) {
      const OriginPtr origin = origins_.of(tensor, bad);
      if (origin && origin->kind == Origin::Kind::Born && origin->event.clock >= end.first_clock)
        return trap(origin, calls);
    }
  }
}

void Ledger::apply(Expectation& expectation, const std::vector<Reading>& readings, Calls& calls) {
  std::vector<Outcome> outcomes;
  outcomes.reserve(expectation.tensors.size());
  for (const Sighting& tensor : expectation.tensors) {
    const size_t index = outcomes.size();
    const Reading& reading = expectation.readings.empty()
                                 ? readings.at(expectation.first_in_queue + index)
                                 : expectation.readings[index];
    const Summary& seen = reading.summary;
    outcomes.push_back({seen, reading.fingerprint,
                        seen.is_finite() ? nullptr : origins_.of(tensor, worst_in(seen))});
  }
  calls.emplace_back(
      [judge = std::move(expectation.judge), outcomes = std::move(outcomes)] { judge(outcomes); });
}

void Ledger::trap(const OriginPtr& birth, Calls& calls) const {
  if (birth && birth->event.trap >= (birth->bad == Bad::NaN ? Trap::NaN : Trap::NaNAndInf))
    calls.emplace_back([this, birth] { on_trapped_(*birth); });
}

}  // namespace torchvet::monitor

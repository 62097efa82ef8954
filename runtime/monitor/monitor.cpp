#include "runtime/monitor/monitor.h"

#include <ATen/record_function.h>
#include <llvm/ADT/STLExtras.h>

#include "runtime/monitor/observe.h"

namespace torchvet::monitor {
namespace {

struct Process {
  Sites* sites = nullptr;
  Monitor::OnTrapped on_trapped = nullptr;
  std::mutex mutex;
  std::map<uint64_t, std::weak_ptr<Monitor>> monitors;
};

Process& process() {
  static Process& instance = *new Process;  // Autograd's threads outlive static objects.
  return instance;
}

/// A step that raises runs no hook after it, but its profiler scope still ends.
void end_scope(const at::RecordFunction& scope, at::ObserverContext* /*context*/) {
  if (std::string_view(scope.name()).starts_with("Optimizer.step#"))
    Monitor::of_this_thread()->set_standing_back(false);
}

}  // namespace

void Monitor::install(Sites& sites, OnTrapped on_trapped) {
  process().sites = &sites;
  process().on_trapped = on_trapped;
}

Sites& Monitor::sites() { return *process().sites; }

const std::shared_ptr<Monitor>& Monitor::of_this_thread() {
  thread_local const std::shared_ptr<Monitor> own = [] {
    register_observer();
    auto monitor = std::make_shared<Monitor>(process().on_trapped);
    const std::scoped_lock lock(process().mutex);
    std::erase_if(process().monitors, [](const auto& entry) { return entry.second.expired(); });
    process().monitors[at::RecordFunction::currentThreadId()] = monitor;
    return monitor;
  }();
  return own;
}

std::shared_ptr<Monitor> Monitor::of_thread(uint64_t thread) {
  const std::scoped_lock lock(process().mutex);
  const auto found = process().monitors.find(thread);
  return found == process().monitors.end() ? nullptr : found->second.lock();
}

Monitor::Monitor(OnTrapped on_trapped) : ledger(on_trapped) {}

Trap Monitor::set_trap(Trap trap) {
  const Trap outer = trap_.exchange(trap);
  if (trap != Trap::Nothing && !scope_callback_) {
    scope_callback_ = at::addThreadLocalCallback(
        at::RecordFunctionCallback(nullptr, end_scope).scopes({at::RecordScope::USER_SCOPE}));
  } else if (trap == Trap::Nothing && scope_callback_) {
    at::removeCallback(*std::exchange(scope_callback_, std::nullopt));
  }
  has_seen_backward = false;
  set_standing_back(false);
  return outer;
}

void Monitor::add_listener(const std::shared_ptr<StepListener>& listener) {
  remove_listener(listener.get());
  const std::scoped_lock lock(mutex_);
  listeners_.emplace_back(listener.get(), listener);
  is_watched_ = true;
  set_resting(false);
}

void Monitor::remove_listener(const StepListener* listener) {
  const std::scoped_lock lock(mutex_);
  llvm::erase_if(listeners_, [&](const auto& one) { return one.first == listener; });
  is_watched_ = !listeners_.empty();
  update_key();
}

void Monitor::set_resting(bool is_resting) {
  is_resting_ = is_resting;
  update_key();
}

void Monitor::set_standing_back(bool stands_back) {
  stands_back_ = stands_back;
  update_key();
}

std::shared_ptr<StepListener> Monitor::listener() {
  const std::scoped_lock lock(mutex_);
  return listeners_.empty() ? nullptr : listeners_.back().second.lock();
}

void Monitor::update_key() {
  if (thread_ == std::this_thread::get_id())
    c10::impl::tls_set_dispatch_key_included(kMonitorKey, is_active());
}

}  // namespace torchvet::monitor

#pragma once

#include <atomic>
#include <memory>

#include "runtime/monitor/ledger.h"
#include "runtime/monitor/unmonitored.h"

namespace torchvet::monitor {

/// Is told what happens between an optimizer's steps.
class StepListener {
 public:
  StepListener() = default;
  StepListener(const StepListener&) = delete;
  StepListener& operator=(const StepListener&) = delete;
  virtual ~StepListener() = default;

  /// Backward starts from a loss that is not finite.
  virtual void loss_is_spoiled(const Outcome& loss, SiteId site) = 0;
  /// By GradScaler, whose `skip_flag` is not zero if it has skipped the step.
  virtual void scale_was_updated(const at::Tensor& scale, const at::Tensor& skip_flag) = 0;
};

/// The traps and watches of one thread. Its operators are intercepted while it has any.
class Monitor {
 public:
  using OnTrapped = void (*)(const Origin&);

  /// Comes before any other call, once.
  static void install(Sites& sites, OnTrapped on_trapped);
  static Sites& sites();
  static const std::shared_ptr<Monitor>& of_this_thread();
  /// By autograd's number for a thread. Null if that has none.
  static std::shared_ptr<Monitor> of_thread(uint64_t thread);

  explicit Monitor(OnTrapped on_trapped);

  /// Returns the trap that was set before.
  Trap set_trap(Trap trap);
  void add_listener(const std::shared_ptr<StepListener>& listener);
  void remove_listener(const StepListener* listener);
  /// A watch does not follow an optimizer's operators: it looks at their results.
  void set_resting(bool is_resting);
  /// Nor does a trap in a plain step. Setting a trap ends this, and so does the step's end.
  void set_standing_back(bool stands_back);

  Trap trap() const { return trap_; }
  bool is_active() const {
    return !stands_back_ && (trap_ != Trap::Nothing || (is_watched_ && !is_resting_));
  }
  bool is_watched() const { return is_watched_; }
  /// The newest one. Null if there is none.
  std::shared_ptr<StepListener> listener();

  Ledger ledger;
  std::atomic<uint64_t> compiled_calls = 0;
  /// Since the trap was set, or its last optimizer step.
  std::atomic<bool> has_seen_backward = false;

 private:
  void update_key();

  std::thread::id thread_ = std::this_thread::get_id();
  std::atomic<Trap> trap_ = Trap::Nothing;
  std::atomic<bool> is_watched_ = false;
  std::atomic<bool> is_resting_ = false;
  std::atomic<bool> stands_back_ = false;
  std::optional<uint64_t> scope_callback_;
  std::mutex mutex_;
  std::vector<std::pair<const StepListener*, std::weak_ptr<StepListener>>> listeners_;
};

}  // namespace torchvet::monitor

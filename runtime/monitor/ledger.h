#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <variant>
#include <vector>

#include "runtime/monitor/origins.h"
#include "runtime/probe_queue.h"

namespace torchvet::monitor {

/// What a probe found in a tensor, and where that came from if it is not finite and known.
struct Outcome {
  Summary seen;
  uint64_t fingerprint = 0;
  OriginPtr origin;
};

/// The record of one thread's calls and of their backward. Entries about CPU tensors are settled
/// at once. Those about a device's wait, in order, until its slots are read.
///
/// Any thread may call. Callbacks run without the lock, and may throw.
class Ledger {
 public:
  using Judge = std::function<void(const std::vector<Outcome>&)>;

  /// `on_trapped` gets each birth that its event's trap is set for.
  explicit Ledger(std::function<void(const Origin&)> on_trapped)
      : on_trapped_(std::move(on_trapped)) {}

  /// Whether any of these may hold something that is not finite, as far as is settled.
  bool suspects(c10::ArrayRef<at::Tensor> tensors);
  OriginPtr nan_origin(c10::ArrayRef<at::Tensor> tensors);

  /// Probes the tensor as it is now. `may_recall` allows a reading from since its last write.
  Sighting look(const at::Tensor& tensor, int index, bool may_recall);
  void forget_readings(c10::ArrayRef<at::Tensor> written);
  /// Until the next `settle`. Compiled kernels write to tensors without a call.
  void distrust_readings() { trusts_readings_ = false; }

  /// Returns whether the event is still to be judged by `end_derivative`.
  bool enter(Event event, bool is_deferred);
  /// A derivative's formula may make a NaN and mask it, so only what it hands on is trapped.
  void end_derivative();
  void mark_uninitialised(const at::Tensor& tensor);

  /// Probes the tensors as they are now, and calls `judge` when the readings are there. What is
  /// captured in a CUDA graph is not probed, here or in `look`.
  void expect(c10::ArrayRef<at::Tensor> tensors, Fingerprint fingerprint, Judge judge);
  /// Waits for the devices, once each, and settles all entries.
  void settle();

  /// Counts the events, so that a birth can be matched with a batch.
  uint64_t clock();
  /// The origin of the last bad value that one derivative handed to another since the last call of
  /// this. It stands in where a gradient has been through a collective.
  OriginPtr take_last_in_backward();

 private:
  struct Allocation {
    Sighting tensor;
  };
  struct DerivativeEnd {
    std::vector<Sighting> survivors;
    uint64_t first_clock = 0;
    bool is_deferred = false;
  };
  struct Expectation {
    std::vector<Sighting> tensors;
    std::vector<Reading> readings;
    size_t first_in_queue = 0;
    Judge judge;
  };
  using Entry = std::variant<Event, Allocation, DerivativeEnd, Expectation>;
  using Calls = std::vector<std::function<void()>>;

  void add(Entry entry, bool is_deferred, std::unique_lock<std::mutex>& lock);
  void settle(std::unique_lock<std::mutex>& lock);
  void apply(Event& event, const std::vector<Reading>& readings, Calls& calls);
  void apply(Allocation& allocation, const std::vector<Reading>& readings, Calls& calls);
  void apply(DerivativeEnd& end, const std::vector<Reading>& readings, Calls& calls);
  void apply(Expectation& expectation, const std::vector<Reading>& readings, Calls& calls);
  void trap(const OriginPtr& birth, Calls& calls) const;

  std::function<void(const Origin&)> on_trapped_;
  std::mutex mutex_;
  Origins origins_;
  OriginPtr last_in_backward_;
  uint64_t clock_ = 0;
  /// Each device has a thread of its own in backward.
  std::map<std::thread::id, DerivativeEnd> open_derivatives_;

  ProbeQueue queue_;
  size_t first_ticket_ = 0;  ///< Of those in the queue.
  std::vector<Entry> waiting_;
  llvm::DenseMap<const c10::StorageImpl*, Sighting> readings_;
  std::atomic<bool> trusts_readings_ = true;
};

}  // namespace torchvet::monitor

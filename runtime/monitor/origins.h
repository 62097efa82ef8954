#pragma once

#include <llvm/ADT/DenseMap.h>

#include <array>
#include <atomic>
#include <memory>

#include "runtime/monitor/event.h"

namespace torchvet::monitor {

struct Origin;
using OriginPtr = std::shared_ptr<const Origin>;

/// Where a NaN or an infinity began.
struct Origin {
  /// From the most telling to the least.
  enum class Kind : uint8_t {
    Born,           ///< The call computed it.
    Arrived,        ///< It was in an operand that no watched call had made.
    Written,        ///< The call was given it as a number, as for a mask.
    Uninitialised,  ///< `torch.empty`. There is no event.
  };

  Kind kind;
  Bad bad = Bad::NaN;
  Event event;
  OriginPtr fed_by;         ///< For a NaN that was born of an infinity.
  bool has_spread = false;  ///< What was written has since been computed with.

  /// Rather than in another process, say.
  bool is_made_here() const {
    return kind == Kind::Born || (kind == Kind::Arrived && !event.is_in_backward);
  }
  /// The birth that a fix has to prevent.
  const Origin& root() const { return fed_by && fed_by->kind == Kind::Born ? *fed_by : *this; }
};

/// Follows non-finite values from storage to storage. An entry says where a storage's NaN or
/// infinity came from if it holds one; only a probe says that it does.
class Origins {
 public:
  /// Returns what was born in the call, a NaN before an infinity, or null.
  OriginPtr follow(const Event& event);

  void mark_uninitialised(const Sighting& tensor);

  /// Needs no lock.
  bool empty() const { return is_empty_.load(std::memory_order_relaxed); }
  bool knows(const c10::StorageImpl* storage) const { return taints_.count(storage) != 0; }
  OriginPtr of(const Sighting& tensor, Bad bad) const;

  /// Forgets the storages that are gone. No event about them may still be waiting.
  void sweep();

 private:
  struct Taint {
    WeakStorage storage;
    std::array<OriginPtr, 2> by_kind;
  };

  OriginPtr inherited(const Event& event, const Sighting& result, Bad bad);
  OriginPtr explain(const Event& event, const Sighting& result, Bad bad);
  void set(const Sighting& tensor, Bad bad, OriginPtr origin);

  llvm::DenseMap<const c10::StorageImpl*, Taint> taints_;
  size_t next_sweep_ = 0;
  std::atomic<bool> is_empty_ = true;
};

}  // namespace torchvet::monitor

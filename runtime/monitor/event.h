#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string>
#include <tuple>

#include "runtime/monitor/float_flags.h"
#include "runtime/monitor/operator_traits.h"
#include "runtime/monitor/sites.h"
#include "runtime/scan.h"

namespace torchvet::monitor {

/// Keeps a storage's address from being used again, but not its memory.
using WeakStorage = c10::weak_intrusive_ptr<c10::StorageImpl>;

enum class Bad : uint8_t { NaN, Inf };

inline bool holds(const Summary& summary, Bad bad) {
  return bad == Bad::NaN ? summary.nan : summary.has_inf();
}

/// A tensor as one call met it.
struct Sighting {
  static constexpr int kNoIndex = -1;

  explicit Sighting(const at::Tensor& tensor, int index = kNoIndex);

  const c10::StorageImpl* key() const { return storage._unsafe_get_target(); }

  WeakStorage storage;  ///< Null for a sparse tensor.
  c10::ScalarType dtype;
  c10::SmallVector<int64_t, 5> sizes;
  bool fills_storage;
  int index;  ///< In the lists of a foreach operator.
  std::optional<Summary> seen;
  std::optional<size_t> ticket;  ///< Where `seen` will be once the device's slots are read.
  bool is_estimate = false;      ///< `seen` holds the elements, and may hold more.
};

/// An argument, as far as a bound on the result needs it.
struct Term {
  enum class Kind : uint8_t { Absent, Number, Operand, Other };

  Kind kind = Kind::Absent;
  uint32_t operand = 0;  ///< Among the event's.
  double number = 0;     ///< For `Other`, the most that an element can be.
};
using Terms = llvm::SmallVector<Term, 3>;

/// What a `trap` raises for.
enum class Trap : uint8_t { Nothing, NaN, NaNAndInf };

/// Tells apart the calls of one step, and is the same in the next: operator, line, is a derivative.
using CallKey = std::tuple<const Traits*, SiteId, unsigned>;

/// One call of an operator.
struct Event {
  const Traits* op = nullptr;
  bool computes = false;
  FloatFlags flags;
  Summary literals;
  llvm::SmallVector<Sighting, 3> operands;
  llvm::SmallVector<Sighting, 1> results;
  /// Both are set only if the result can be estimated.
  Terms terms;
  CallKey key;

  Site site;
  bool is_in_backward = false;  ///< That includes hooks, and what checkpointing runs again.
  /// For a derivative: the name of autograd's node, and the line whose derivative it takes.
  std::string derivative;
  SiteId forward_site = kNoSite;

  uint64_t clock = 0;
  Trap trap = Trap::Nothing;
};

/// Null for a tensor that has none.
c10::StorageImpl* storage_of(const at::Tensor& tensor);

/// Whether the tensor has elements of its own that could be NaN.
bool is_watchable(const at::Tensor& tensor);

}  // namespace torchvet::monitor

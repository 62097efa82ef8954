#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string>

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
};

/// What a `trap` raises for.
enum class Trap : uint8_t { Nothing, NaN, NaNAndInf };

/// One call of an operator.
struct Event {
  const Traits* op = nullptr;
  bool computes = false;
  FloatFlags flags;
  Summary literals;
  llvm::SmallVector<Sighting, 3> operands;
  llvm::SmallVector<Sighting, 1> results;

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

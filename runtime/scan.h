#pragma once

#include <cstddef>

#include "ir/range.h"
#include "runtime/tally.h"

namespace torchvet {

/// What one pass over some numbers finds.
struct Summary {
  Interval finite;  ///< The smallest and largest of the finite ones.
  bool nan = false;
  bool minus_inf = false;
  bool plus_inf = false;

  bool has_inf() const { return minus_inf || plus_inf; }
  bool is_finite() const { return !nan && !has_inf(); }
  Summary join(const Summary& other) const {
    return {finite.join(other.finite), nan || other.nan, minus_inf || other.minus_inf,
            plus_inf || other.plus_inf};
  }
  Range range() const {
    return Range::between(finite.low, finite.high).join({{}, {}, false, nan, minus_inf, plus_inf});
  }
  bool operator==(const Summary&) const = default;
};

struct Reading {
  Summary summary;
  uint64_t fingerprint = 0;

  bool operator==(const Reading&) const = default;
};

Reading reading_of(const Tally& tally, Element element);

/// Where adjacent elements stand in their tensor, both times weights::kSpread.
struct Positions {
  uint32_t first = 0;
  uint32_t step = 0;
};

/// Scans adjacent elements with the best vectors that this CPU has. With `positions` it takes their
/// fingerprint too.
Tally scan(const void* data, size_t count, Element element, const Positions* positions = nullptr);

}  // namespace torchvet

#pragma once

#include <cstddef>

#include "ir/range.h"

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

/// Scans adjacent float16, bfloat16, float32 or float64 elements with the best vectors that this
/// CPU has.
Summary scan(const void* data, size_t count, DType dtype);

}  // namespace torchvet

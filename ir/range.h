#pragma once

#include <llvm/ADT/SmallVector.h>

#include <algorithm>
#include <limits>
#include <string>

#include "ir/dtype.h"

namespace torchvet {

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// The closed interval [low, high]; empty by default.
struct Interval {
  double low = kInf;
  double high = -kInf;

  bool empty() const { return !(low <= high); }
  bool contains(double x) const { return low <= x && x <= high; }
  Interval join(Interval other) const {
    return {std::min(low, other.low), std::max(high, other.high)};
  }
  Interval meet(Interval other) const {
    const Interval both{std::max(low, other.low), std::min(high, other.high)};
    return both.empty() ? Interval{} : both;
  }
  bool operator==(const Interval&) const = default;
};

/// A set that holds every element of a tensor: an interval of negative numbers, an interval of
/// positive ones, and a flag each for zero, NaN and the two infinities. Keeping the signs apart
/// lets it say "0, or at least 1" of a count and "not near 0" of a guarded divisor.
///
/// An interval that ends at its dtype's largest value means "finite but unbounded".
struct Range {
  Interval negative;
  Interval positive;
  bool zero = false;
  bool nan = false;
  bool minus_inf = false;
  bool plus_inf = false;

  /// Exactly this value, which may be NaN or infinite.
  static Range point(double x);
  /// Every number from `low` to `high`. An infinite end is included.
  static Range between(double low, double high);
  static Range symmetric(double magnitude) { return between(-magnitude, magnitude); }
  static Range finite(DType dtype);
  static Range non_finite();
  static Range anything(DType dtype);

  bool has_finite() const { return zero || !negative.empty() || !positive.empty(); }
  bool has_inf() const { return minus_inf || plus_inf; }
  bool is_finite() const { return !nan && !has_inf(); }
  bool empty() const { return is_finite() && !has_finite(); }
  bool is_point() const { return is_finite() && low() == high(); }
  bool contains(double x) const;
  bool includes(const Range& other) const { return join(other) == *this; }

  /// The ends of the finite part; `low() > high()` if there is none.
  double low() const;
  double high() const;
  /// The largest and smallest absolute value of the finite part.
  double magnitude() const { return has_finite() ? std::max(-low(), high()) : 0; }
  double least_magnitude() const { return zero ? 0 : std::min(-negative.high, positive.low); }

  /// The smallest range that holds both; exact but for the gaps inside each sign.
  Range join(const Range& other) const;
  /// The exact intersection.
  Range meet(const Range& other) const;
  Range finite_part() const { return {negative, positive, zero}; }
  Range non_finite_part() const { return {{}, {}, false, nan, minus_inf, plus_inf}; }
  Range without_zero() const { return {negative, positive, false, nan, minus_inf, plus_inf}; }
  Range negated() const;
  Range absolute() const;
  /// Without its gap around zero, as an average of the values would be.
  Range hull() const { return between(low(), high()).join(non_finite_part()); }
  /// The values after conversion to the dtype.
  Range rounded(DType dtype) const;
  /// Allows for a relative rounding error.
  Range widened(double relative_error) const;

  /// The parts of the set, each of one sign or a single special value.
  llvm::SmallVector<Interval, 6> pieces() const;

  Range& operator|=(const Range& other) { return *this = join(other); }
  bool operator==(const Range&) const = default;
};

/// As the textual IR spells it, exactly: `0 | [1, 5] | -inf`.
std::string to_text(const Range& range);

/// Rounded and worded for a message: "0 or [1, 5]", "[0, unbounded)".
std::string describe(const Range& range, DType dtype);

}  // namespace torchvet

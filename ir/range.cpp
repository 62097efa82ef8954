#include "ir/range.h"

#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <cfloat>
#include <cmath>

#include "ir/text.h"

namespace torchvet {
namespace {

Interval mirrored(Interval part) { return {-part.high, -part.low}; }

/// The part of `positive` that a dtype can hold, with what under- and overflows.
Range round_positive(Interval positive, DType dtype) {
  if (positive.empty()) return {};
  const Limits& format = limits(dtype);
  const Interval ends{round_to(dtype, positive.low), round_to(dtype, positive.high)};
  return {.positive = ends.meet({format.tiniest, is_integral(dtype) ? kInf : format.highest}),
          .zero = ends.low == 0,
          .plus_inf = ends.high == kInf};
}

/// Joins the parts that touch zero, since a reader expects `[-1, 1]` and not three pieces.
std::string spell(const Range& range, double touching, const char* separator,
                  llvm::function_ref<std::string(Interval)> interval) {
  llvm::SmallVector<std::string> parts;
  const bool joins_negative = range.zero && range.negative.high >= -touching;
  const bool joins_positive = range.zero && range.positive.low <= touching;
  if (!range.negative.empty() && !joins_negative) parts.push_back(interval(range.negative));
  if (range.zero) {
    parts.push_back(interval(
        {joins_negative ? range.negative.low : 0, joins_positive ? range.positive.high : 0}));
  }
  if (!range.positive.empty() && !joins_positive) parts.push_back(interval(range.positive));
  if (range.minus_inf) parts.emplace_back("-inf");
  if (range.plus_inf) parts.emplace_back("inf");
  if (range.nan) parts.emplace_back("nan");
  return parts.empty() ? "nothing" : llvm::join(parts, separator);
}

}  // namespace

Range Range::point(double x) { return std::isnan(x) ? Range{.nan = true} : between(x, x); }

Range Range::between(double low, double high) {
  const Interval all{low, high};
  if (all.empty()) return {};
  return {.negative = all.meet({-DBL_MAX, -DBL_TRUE_MIN}),
          .positive = all.meet({DBL_TRUE_MIN, DBL_MAX}),
          .zero = all.contains(0),
          .minus_inf = low == -kInf,
          .plus_inf = high == kInf};
}

Range Range::finite(DType dtype) {
  return between(limits(dtype).lowest, limits(dtype).highest).rounded(dtype);
}

Range Range::non_finite() { return {.nan = true, .minus_inf = true, .plus_inf = true}; }

Range Range::anything(DType dtype) {
  return is_integral(dtype) ? finite(dtype) : finite(dtype).join(non_finite());
}

bool Range::contains(double x) const { return !meet(point(x)).empty(); }

double Range::low() const {
  if (!negative.empty()) return negative.low;
  return zero ? 0 : positive.low;
}

double Range::high() const {
  if (!positive.empty()) return positive.high;
  return zero ? 0 : negative.high;
}

Range Range::join(const Range& other) const {
  return {negative.join(other.negative),
          positive.join(other.positive),
          zero || other.zero,
          nan || other.nan,
          minus_inf || other.minus_inf,
          plus_inf || other.plus_inf};
}

Range Range::meet(const Range& other) const {
  return {negative.meet(other.negative),
          positive.meet(other.positive),
          zero && other.zero,
          nan && other.nan,
          minus_inf && other.minus_inf,
          plus_inf && other.plus_inf};
}

Range Range::negated() const {
  return {mirrored(positive), mirrored(negative), zero, nan, plus_inf, minus_inf};
}

Range Range::absolute() const {
  return {{}, positive.join(mirrored(negative)), zero, nan, false, has_inf()};
}

Range Range::rounded(DType dtype) const {
  if (dtype == DType::Bool) {
    return {.positive = without_zero().empty() ? Interval{} : Interval{1, 1}, .zero = zero};
  }
  Range result = round_positive(positive, dtype);
  result |= round_positive(mirrored(negative), dtype).negated();
  result |= {{}, {}, zero, nan, minus_inf, plus_inf};
  if (!is_integral(dtype)) return result;
  // What does not fit an integer wraps around to any value.
  const Limits& format = limits(dtype);
  if (is_finite() && result.low() >= format.lowest && result.high() <= format.highest)
    return result;
  return finite(dtype);
}

Range Range::widened(double relative_error) const {
  const auto widen = [&](Interval part) {
    if (part.empty()) return part;
    return Interval{std::max(part.low * (1 - relative_error), DBL_TRUE_MIN),
                    std::min(part.high * (1 + relative_error), DBL_MAX)};
  };
  return {mirrored(widen(mirrored(negative))), widen(positive), zero, nan, minus_inf, plus_inf};
}

llvm::SmallVector<Interval, 6> Range::pieces() const {
  llvm::SmallVector<Interval, 6> parts;
  if (!negative.empty()) parts.push_back(negative);
  if (zero) parts.push_back({0, 0});
  if (!positive.empty()) parts.push_back(positive);
  if (minus_inf) parts.push_back({-kInf, -kInf});
  if (plus_inf) parts.push_back({kInf, kInf});
  if (nan) parts.push_back({kNaN, kNaN});
  return parts;
}

std::string to_text(const Range& range) {
  return spell(range, FLT_TRUE_MIN, " | ", [](Interval part) {
    if (part.low == part.high) return exact_number(part.low);
    return format("[{0}, {1}]", exact_number(part.low), exact_number(part.high));
  });
}

std::string describe(const Range& range, DType dtype) {
  const Limits& held = limits(dtype);
  const double touching = is_integral(dtype) ? 1 : std::max(held.tiniest, 1e-6);
  const double unbounded = std::max(held.highest, 1e18);
  return spell(range, touching, " or ", [&](Interval part) {
    if (part.low == part.high) return short_number(part.low);
    return (part.low <= -unbounded ? "(unbounded" : "[" + short_number(part.low)) + ", " +
           (part.high >= unbounded ? "unbounded)" : short_number(part.high) + "]");
  });
}

}  // namespace torchvet

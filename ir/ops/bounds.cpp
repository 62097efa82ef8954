#include "ir/ops/bounds.h"

#include <cfloat>
#include <cmath>

namespace torchvet::ops {
namespace {

double clipped(double x) { return std::clamp(x, -DBL_MAX, DBL_MAX); }

template <typename Combine>
Range at_corners(const Range& a, const Range& b, Combine combine) {
  Range result;
  const auto right = b.finite_part().pieces();
  for (const Interval x : a.finite_part().pieces()) {
    for (const Interval y : right) {
      const auto [low, high] = std::minmax({combine(x.low, y.low), combine(x.low, y.high),
                                            combine(x.high, y.low), combine(x.high, y.high)});
      result |= Range::between(clipped(low), clipped(high));
    }
  }
  return result;
}

/// The relative error of adding up `count` terms that are all at most `bound`. Multiples of a
/// power of two are exact, and rounding never crosses an exact value: a mean of sigmoids is <= 1.
double summing_error(double bound, double count, const Call& call) {
  int exponent = 0;
  const bool exact = std::abs(std::frexp(bound, &exponent)) == 0.5 && count < 0x1p24;
  if (exact || is_integral(call.dtype())) return 0;
  return std::min(0.01, count * epsilon(arithmetic_dtype(call.dtype()))) + epsilon(call.dtype());
}

/// The sum of `fewest` to `count` terms from `terms`, divided by `divisor`.
Range accumulate(const Range& terms, double fewest, double count, double divisor,
                 const Call& call) {
  const auto outer = [&](double bound) {
    return clipped(bound * (count / divisor) * (1 + summing_error(bound, count, call)));
  };
  // Terms of one sign never cancel, so their sum is at least as large as any one of them.
  const auto one_sided = [&](const Range& side) {
    const double least = side.positive.low;
    const double all = side.zero ? 0 : fewest * (1 - summing_error(least, count, call));
    const double inner = clipped(least * (std::max(all, 1.0) / divisor));
    const Range sums = side.positive.empty() ? Range{} : Range::between(inner, outer(side.high()));
    return side.zero ? with_zero(sums) : sums;
  };
  if (!terms.has_finite()) return {};
  if (terms.low() >= 0) return one_sided(terms);
  if (terms.high() <= 0) return one_sided(terms.negated()).negated();
  return Range::between(outer(terms.low()), outer(terms.high()));
}

}  // namespace

Range plus(const Range& a, const Range& b) { return at_corners(a, b, std::plus()); }
Range minus(const Range& a, const Range& b) { return at_corners(a, b, std::minus()); }
Range times(const Range& a, const Range& b) {
  Range product = at_corners(a, b, std::multiplies());
  // A bound that was clipped stands for anything beyond it, so a small factor does not shrink it.
  if (std::max(a.magnitude(), b.magnitude()) < DBL_MAX) return product;
  return product.join(at_corners(a, b, [](double x, double y) {
    const bool clips = std::max(std::abs(x), std::abs(y)) == DBL_MAX && x * y != 0;
    return clips ? std::copysign(DBL_MAX, x * y) : x * y;
  }));
}
Range times(const Range& a, double factor) { return times(a, Range::point(clipped(factor))); }
Range squared(const Range& a) { return times(a.absolute(), a.absolute()); }
Range up_to(double high) { return Range::between(0, clipped(high)); }

Range with_zero(Range a) {
  a.zero = true;
  return a;
}

double slack(const Call& call) {
  return 16 * epsilon(arithmetic_dtype(call.dtype())) + 2 * epsilon(call.dtype());
}

Range roughly(const Range& values, const Call& call) {
  if (is_integral(call.dtype())) return values;
  const double grain = 16 * limits(call.dtype()).tiniest;
  // The processor's bfloat16 instructions flush denormals.
  const double flushed = call.dtype() == DType::BFloat16 ? FLT_MIN : 0;
  const auto positive_side = [&](const Range& range) {
    if (range.positive.empty()) return Range{};
    const double low = range.positive.low < flushed ? 0 : std::max(range.positive.low - grain, 0.0);
    return Range::between(low, range.positive.high + grain);
  };
  const Range wide = values.widened(slack(call));
  return wide.join(positive_side(wide)).join(positive_side(wide.negated()).negated());
}

double most(int64_t size) { return size < 0 ? 0x1p31 : static_cast<double>(size); }

Range sum_of(const Range& terms, int64_t count, const Call& call) {
  if (count == 0) return Range::point(0);
  if (count == 1) return terms.finite_part();
  const Range sum = accumulate(terms, count < 0 ? 1 : most(count), most(count), 1, call);
  return may_be_empty(count) ? with_zero(sum) : sum;
}

Range mean_of(const Range& terms, int64_t count, const Call& call) {
  if (count == 0) return {};
  const double n = count < 0 ? 0x1p23 : most(count);
  return accumulate(terms, n, n, n, call);
}

Range partial_sum_of(const Range& terms, int64_t count, const Call& call) {
  return sum_of(with_zero(terms), count, call);
}

Range dot(const Range& a, const Range& b, int64_t count, const Call& call) {
  // Each product is rounded before it is added, and may underflow.
  return sum_of(roughly(times(a, b), call), count, call);
}

void hold(Call& call, const Range& intermediate) {
  const DType dtype = call.dtype();
  if (call.saturates() || is_integral(dtype) || intermediate.magnitude() <= limits(dtype).highest)
    return;
  call.hazard({.kind = Hazard::Kind::Overflow, .yields = Range::non_finite()});
}

void any_finite(Call& call) {
  for (size_t i = 0; i < call.result_count(); ++i) call.give(Range::finite(call.dtype(i)), i);
}

void refuse_empty_mean(Call& call, int64_t count) {
  if (!may_be_empty(count)) return;
  call.hazard({.kind = Hazard::Kind::Undefined,
               .yields = Range::point(kNaN),
               .cause = "average over no elements"});
}

void gradient_pole(Call& call, Arg operand, const Range& region, std::string_view cause) {
  if (region.empty()) return;
  call.gradient_hazard({.kind = cause.empty() ? Hazard::Kind::Domain : Hazard::Kind::Undefined,
                        .operand = call.index(operand),
                        .region = region,
                        .yields = Range::non_finite(),
                        .cause = cause});
}

}  // namespace torchvet::ops

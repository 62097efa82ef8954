// Sums, products, quotients, powers and rounding.

#include <cmath>

#include "ir/ops/bounds.h"
#include "ir/ops/families.h"
#include "ir/ops/pointwise.h"

namespace torchvet::ops {
namespace {

using enum Accuracy;

/// A power up to this one is a product, which piles up; a higher one is an exponential.
constexpr double kMostFactors = 8;

/// A factor as it counts toward a pole: a large one merely piles up.
double capped(double x) { return std::isfinite(x) ? std::clamp(x, -1.0, 1.0) : x; }

Pointwise sum(Formula value) {
  return {.value = value, .accuracy = Exact, .piles_up = true, .linear = true, .absent = {0, 0, 1}};
}

/// For a formula with cancellation, whose error is relative to `terms` and not to its result.
void apply_compound(const Pointwise& function, double terms, Call& call) {
  apply(function, call);
  if (is_integral(call.dtype())) return;
  Range& result = call.result().range;
  const bool one_sign = result.low() >= 0 && call.in(0).low() >= 0;
  result |= plus(result, Range::symmetric(terms * slack(call)))
                .meet(one_sign ? up_to(kInf) : Range::finite(call.dtype()))
                .rounded(call.dtype())
                .finite_part();
}

/// `alpha`, which scales the operand `scaled`, costs a second rounding: only the plain sum is
/// exact.
OpSpec scaled_sum(std::string_view names, int scaled, Formula value) {
  Pointwise stepwise = sum(value);
  stepwise.accuracy = Stepwise;
  return OpSpec(names,
                [plain = sum(value), stepwise, scaled](Call& call) {
                  const Range alpha = call.in_or(2, 1);
                  if (alpha == Range::point(1)) return apply(plain, call);
                  apply_compound(stepwise, call.in(1 - scaled).magnitude(), call);
                  hold(call, times(call.in(scaled), alpha));
                })
      .elementwise();
}

Pointwise quotient(Formula value) {
  return {.value = value,
          .derivatives = {[](double, double y) { return 1 / y; },
                          [](double x, double y) { return capped(x) / y / y; }},
          .accuracy = Exact,
          .piles_up = true,
          .pole = [](double x, double y) { return capped(x) / y; },
          .signed_zero = true,
          .blame = 1};
}

void rounded_division(Call& call, bool floors) {
  static const Pointwise kFloored = [] {
    Pointwise floored = quotient([](double x, double y) {
      if (std::isinf(x) && y != 0) return kNaN;
      const bool just_below_zero = x != 0 && (x < 0) != (y < 0) && x / y == 0;
      return just_below_zero ? -1 : std::floor(x / y);
    });
    floored.accuracy = Approximate;
    floored.linear = true;
    return floored;
  }();
  static const Pointwise kTruncated = [] {
    Pointwise truncated = kFloored;
    truncated.value = [](double x, double y) { return std::trunc(x / y); };
    return truncated;
  }();
  apply(floors ? kFloored : kTruncated, call);
  if (is_integral(call.dtype())) return;
  // The quotient is rounded first, and may land on the next whole number.
  Range& result = call.result().range;
  const Range neighbours = plus(result, Range::symmetric(1).rounded(DType::Int64));
  const bool never_negative = result.low() >= 0;
  result |= neighbours.meet(never_negative ? up_to(kInf) : Range::finite(call.dtype()))
                .rounded(call.dtype())
                .finite_part();
}

void divide(Call& call) {
  static const Pointwise kTrue = quotient([](double x, double y) { return x / y; });
  const std::string_view mode = call.text("rounding_mode");
  if (mode.empty()) {
    apply(kTrue, call);
  } else {
    rounded_division(call, mode == "floor");
  }
}

/// The result has the sign of the operand `sign`, and is no larger than the divisor.
Transfer modulo(int sign) {
  return [sign](Call& call) {
    static const Pointwise kOutline{
        .value = [](double x, double y) { return y == 0 || std::isnan(y) ? kNaN : x - x; },
        .derivatives = {[](double, double) { return 1; },
                        [](double x, double y) { return capped(x) / y; }},
        .accuracy = Exact,
        .blame = 1};
    apply(kOutline, call);
    const Range& signs = call.in(sign);
    const double largest = call.in(1).has_inf() ? kInf : call.in(1).magnitude();
    Range result = call.result().range;
    if (signs.high() > 0 || signs.plus_inf) result |= Range::between(0, largest);
    if (signs.low() < 0 || signs.minus_inf) result |= Range::between(-largest, 0);
    // Vector kernels take the quotient, which can overflow.
    const double quotient = call.in(0).magnitude() / call.in(1).without_zero().least_magnitude();
    if (!is_integral(call.dtype()) && quotient > limits(arithmetic_dtype(call.dtype())).highest &&
        call.in(1).least_magnitude() < 1e-30) {
      call.hazard({.kind = Hazard::Kind::Overflow,
                   .operand = 1,
                   .region = call.in(1).meet(Range::symmetric(1e-30)),
                   .yields = Range::point(kNaN)});
    }
    call.give(result);
  };
}

void power(Call& call) {
  // A fractional exponent between two whole ones is what a negative base fails at.
  static const Pointwise kAny{
      .value = [](double x, double y) { return std::pow(x, y); },
      .derivatives = {
          [](double x, double y) {
            return y == 0 ? 0 : std::max(std::abs(y), 1.0) * std::pow(x, y - 1);
          },
          [](double x, double y) { return x == 0 && y >= 0 ? 0 : std::pow(x, y) * std::log(x); }},
      .breaks = {-1, 1},
      .accuracy = Stepwise,
      .signed_zero = true};
  static const Pointwise kProduct = [] {
    Pointwise product = kAny;
    product.piles_up = true;
    product.derivatives[0] = [](double x, double y) { return std::pow(capped(x), y - 1); };
    return product;
  }();
  const Range& base = call.in(0);
  const Range& exponent = call.in(1);
  const bool fixed = exponent.is_point();
  const bool few_factors = fixed && exponent.low() >= 1 && exponent.low() <= kMostFactors;
  apply(few_factors ? kProduct : kAny, call);
  call.result().range.zero |= is_integral(call.dtype()) && exponent.low() < 0;
  // -0 keeps its sign under an odd exponent, and in a reciprocal square root.
  if (base.zero && exponent.low() < 0 && !is_integral(call.dtype()) &&
      (!fixed || exponent.low() == -0.5)) {
    call.hazard({.region = Range::point(0), .yields = Range::point(-kInf)});
  }
  if (base.minus_inf && fixed && std::abs(exponent.low()) == 0.5) {  // Computed as a square root.
    call.hazard({.kind = Hazard::Kind::Inherited,
                 .region = Range::point(-kInf),
                 .yields = Range::point(kNaN)});
    call.inherit_in_backward();
  }
  if (fixed || (base.negative.empty() && !base.minus_inf)) return;

  Range& result = call.result().range;
  // Odd and even exponents alternate, so corners do not show the signs.
  const double low = std::min(-base.negative.high, 1.0);
  const double high = std::max(-base.negative.low, 1.0);
  const double largest = std::max(std::pow(high, exponent.high()), std::pow(low, exponent.low()));
  const Range sizes = Range::symmetric(largest * (1 + slack(call))).rounded(call.dtype());
  result |= sizes.join(result.negated());
  if (!sizes.is_finite())
    call.hazard({.kind = Hazard::Kind::Overflow, .yields = sizes.non_finite_part()});
  if (!is_integral(call.type(1).dtype) && !is_integral(call.dtype()) && !base.negative.empty()) {
    const Range negative{.negative = base.negative};
    call.hazard({.region = negative, .yields = Range::point(kNaN)});
    gradient_pole(call, 0, negative);
  }
}

OpSpec rounding(std::string_view names, Formula value) {
  return pointwise(names, {.value = value, .accuracy = Exact, .linear = true}).zero_gradient();
}

/// `self + value * a * b` or `self + value * a / b`.
OpSpec fused(std::string_view names, Pointwise function) {
  function.piles_up = true;
  function.accuracy = Stepwise;
  function.absent = {0, 0, 0, 1};
  return OpSpec(names, [function = std::move(function)](
                           Call& call) { apply_compound(function, call.in(0).magnitude(), call); })
      .elementwise();
}

/// The kernel picks one of two formulas by the weight, which treat an infinity differently.
void interpolate(Call& call) {
  static const Pointwise kLinear{
      .value = [](double a, double b, double w) { return (1 - w) * a + w * b; },
      .accuracy = Stepwise,
      .piles_up = true};
  apply_compound(kLinear, call.in(0).magnitude() + call.in(1).magnitude(), call);
  for (const unsigned i : {0U, 1U, 2U}) {
    if (!call.in(i).has_inf()) continue;
    call.hazard({.kind = Hazard::Kind::Inherited,
                 .operand = i,
                 .region = call.in(i).non_finite_part(),
                 .yields = Range::non_finite()});
  }
}

/// The power of two is rounded on its own first.
void load_exponent(Call& call) {
  const Range& y = call.in(1);
  const Range powers = Range::between(std::exp2(y.low()), std::exp2(y.high())).widened(slack(call));
  const Range held = powers.rounded(call.dtype());
  const Range result = times(call.in(0), roughly(powers.join(held), call));
  call.give(roughly(result, call));
  if (held.is_finite() && result.magnitude() < limits(call.dtype()).highest) return;
  call.hazard(
      {.kind = Hazard::Kind::Overflow, .operand = 1, .region = y, .yields = Range::non_finite()});
  gradient_pole(call, 0, call.in(0));
  gradient_pole(call, 1, y);
}

void copy_sign(Call& call) {
  static const Pointwise kSigned{.value = [](double x, double y) { return std::copysign(x, y); },
                                 .accuracy = Exact,
                                 .signed_zero = true};
  apply(kSigned, call);
  Range& result = call.result().range;
  if (call.in(1).nan) result |= result.negated();  // A NaN has a sign too.
}

void round_to_decimals(Call& call) {
  const double step = std::pow(10, -call.in("decimals").low());
  const Range near = plus(call.in(0), Range::symmetric(step)).widened(slack(call));
  call.give(near.join(call.in(0)));
}

void next_after(Call& call) {
  const Range step = Range::symmetric(limits(call.dtype()).tiniest);
  const Range x = call.in(0).has_inf() ? Range::finite(call.dtype()) : call.in(0);
  const Range near = plus(x.widened(2 * epsilon(call.dtype())), step);
  const Range specials = call.in(0).join(call.in(1)).non_finite_part();
  call.give(near.meet(Range::finite(call.dtype())).join(specials));
}

}  // namespace

OpFamily arithmetic() {
  return {
      scaled_sum("add", 1, [](double x, double y, double alpha) { return x + alpha * y; }),
      scaled_sum("sub subtract", 1, [](double x, double y, double alpha) { return x - alpha * y; }),
      scaled_sum("rsub", 0, [](double x, double y, double alpha) { return y - alpha * x; }),
      pointwise("neg negative", sum([](double x) { return -x; })),
      pointwise("mul multiply", {.value = [](double x, double y) { return x * y; },
                                 .derivatives = {[](double, double y) { return capped(y); },
                                                 [](double x, double) { return capped(x); }},
                                 .accuracy = Exact,
                                 .piles_up = true}),
      pointwise("square",
                {.value = [](double x) { return x * x; }, .accuracy = Exact, .piles_up = true}),
      OpSpec("div divide true_divide", divide).elementwise().risky(),
      OpSpec("floor_divide floordiv", [](Call& call) { rounded_division(call, true); })
          .elementwise()
          .zero_gradient()
          .risky(),
      OpSpec("remainder", modulo(1)).elementwise().risky(),
      OpSpec("fmod", modulo(0)).elementwise().risky(),
      pointwise("reciprocal", {.value = [](double x) { return 1 / x; },
                               .derivatives = {[](double x) { return 1 / x / x; }},
                               .accuracy = Exact,
                               .signed_zero = true})
          .risky(),
      OpSpec("pow float_power", power).elementwise().risky(),
      OpSpec("ldexp", load_exponent).risky(),
      fused("addcmul",
            {.value = [](double x, double a, double b, double c) { return x + c * a * b; }}),
      fused(
          "addcdiv",
          {.value = [](double x, double a, double b, double c) { return x + c * a / b; },
           .derivatives = {[](double) { return 1; }, [](double, double, double b) { return 1 / b; },
                           [](double, double a, double b) {
                             return capped(a) / b / b + 0 * (1 / b);
                           }},
           .pole = [](double, double a, double b) { return capped(a) / b; },
           .signed_zero = true,
           .blame = 2})
          .risky(),
      OpSpec("lerp", interpolate).elementwise(),
      OpSpec("nextafter", next_after).exact(),
      pointwise("abs absolute",
                {.value = [](double x) { return std::abs(x); }, .accuracy = Exact, .linear = true})
          .magnitude(),
      OpSpec("copysign", copy_sign).elementwise(),
      pointwise("frac", {.value = [](double x) { return x - x; },
                         .image = {-1, 1},
                         .accuracy = Outline,
                         .linear = true}),
      pointwise("deg2rad", {.value = [](double x) { return x * (M_PI / 180); }, .linear = true}),
      pointwise(
          "rad2deg",
          {.value = [](double x) { return x * (180 / M_PI); }, .piles_up = true, .linear = true}),
      rounding("floor", [](double x) { return std::floor(x); }),
      rounding("ceil", [](double x) { return std::ceil(x); }),
      rounding("trunc fix", [](double x) { return std::trunc(x); }),
      rounding("round", [](double x) { return std::nearbyint(x); }),
      rounding("sign sgn", [](double x) { return x > 0 ? 1 : -static_cast<int>(x < 0); }),
      rounding("heaviside", [](double x, double at_zero) { return x == 0 ? at_zero : x > 0; }),
      OpSpec("round.decimals", round_to_decimals).elementwise().zero_gradient(),
  };
}

}  // namespace torchvet::ops

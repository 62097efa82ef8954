// Roots, exponentials, logarithms and trigonometry.

#include <cmath>

#include "ir/ops/bounds.h"
#include "ir/ops/families.h"
#include "ir/ops/pointwise.h"

namespace torchvet::ops {
namespace {

OpSpec logarithm(
    std::string_view names, Formula value, Formula slope = [](double x) { return 1 / x; }) {
  // Below 0 the result is NaN, yet the derivative is a number.
  return pointwise(names, {.value = value, .derivatives = {slope}}).risky();
}

OpSpec exponential(std::string_view names, Formula value, Interval image = {-kInf, kInf}) {
  return pointwise(names, {.value = value, .derivatives = {value}, .image = image}).risky();
}

/// Vector kernels take exp(|x|) before they halve it, and so overflow a little early.
OpSpec hyperbolic(std::string_view names, Formula value) {
  const Pointwise function{.value = value, .derivatives = {[](double x) { return std::cosh(x); }}};
  return OpSpec(
             names,
             [function](Call& call) {
               apply(function, call);
               const double edge = std::log(limits(arithmetic_dtype(call.dtype())).highest) - 0.01;
               const Range far = Range::between(edge, kInf).finite_part();
               for (const Range& side : {call.in(0).meet(far), call.in(0).meet(far.negated())}) {
                 if (side.empty()) continue;
                 const Range overflow = Range::point(function.value({side.low() * kInf}));
                 call.hazard({.kind = Hazard::Kind::Overflow, .region = side, .yields = overflow});
                 gradient_pole(call, 0, side);
               }
             })
      .elementwise()
      .risky();
}

OpSpec wave(std::string_view names, Formula value) {
  return pointwise(names, {.value = value,
                           .breaks = {-M_PI_2, M_PI_2},
                           .image = {-1, 1},
                           .tame = {-3, 3},
                           .wild = Range::symmetric(1)});
}

OpSpec arc(std::string_view names, Formula value) {
  return pointwise(names, {.value = value,
                           .derivatives = {[](double x) { return 1 / std::sqrt(1 - x * x); }},
                           .breaks = {-1, 1}})
      .risky();
}

/// For a function that levels off, so that its gradient is finite at the infinities too.
constexpr auto kUnlessNaN = [](double x) { return std::isnan(x) ? x : 0; };

double log_add_exp(double x, double y, double scale) {
  if (std::isinf(x) && x == y) return x;
  if (std::isnan(x) || std::isnan(y)) return kNaN;
  return std::max(x, y) + std::log1p(std::exp(-scale * std::abs(x - y))) / scale;
}

OpSpec log_sum(std::string_view names, Formula value) {
  const auto slope = [](double x, double y) { return std::isnan(x - y) ? kNaN : 0; };
  return pointwise(names, {.value = value, .derivatives = {slope, slope}, .absolute_error = 8});
}

/// 1 / (x² + y²), which PyTorch takes to be 0 at the origin.
double atan2_slope(double y, double x) {
  if (std::isinf(x) || std::isinf(y)) return kNaN;
  return x == 0 && y == 0 ? 0 : 1 / (x * x + y * y);
}

}  // namespace

OpFamily elementary_functions() {
  return {
      pointwise("sqrt", {.value = [](double x) { return std::sqrt(x); },
                         .derivatives = {[](double x) { return 0.5 / std::sqrt(x); }}})
          .risky(),
      pointwise("rsqrt", {.value = [](double x) { return 1 / std::sqrt(x); },
                          .derivatives = {[](double x) { return std::pow(1 / std::sqrt(x), 3); }},
                          .accuracy = Accuracy::Stepwise,
                          .signed_zero = true})
          .risky(),
      exponential("exp", [](double x) { return std::exp(x); }),
      exponential("exp2 special_exp2", [](double x) { return std::exp2(x); }),
      exponential("expm1 special_expm1", [](double x) { return std::expm1(x); }, {-1, kInf}),
      hyperbolic("sinh", [](double x) { return std::sinh(x); }),
      hyperbolic("cosh", [](double x) { return std::cosh(x); }),
      logarithm("log", [](double x) { return std::log(x); }),
      logarithm(
          "log2", [](double x) { return std::log2(x); }, [](double x) { return M_LOG2E / x; }),
      logarithm("log10", [](double x) { return std::log10(x); }),
      pointwise("log1p special_log1p", {.value = [](double x) { return std::log1p(x); },
                                        .derivatives = {[](double x) { return 1 / (1 + x); }},
                                        .breaks = {-1}})
          .risky(),
      log_sum("logaddexp", [](double x, double y) { return log_add_exp(x, y, 1); }),
      log_sum("logaddexp2", [](double x, double y) { return log_add_exp(x, y, M_LN2); }),
      wave("sin", [](double x) { return std::sin(x); }),
      wave("cos", [](double x) { return std::cos(x); }),
      // Only float16 has values close enough to a pole to overflow.
      pointwise("tan", {.value = [](double x) { return std::tan(x); },
                        .tame = {-1.5, 1.5},
                        .wild = Range::between(-kInf, kInf)})
          .risky(),
      arc("asin arcsin", [](double x) { return std::asin(x); }),
      arc("acos arccos", [](double x) { return std::acos(x); }),
      pointwise("atan arctan",
                {.value = [](double x) { return std::atan(x); }, .derivatives = {kUnlessNaN}}),
      pointwise("atan2 arctan2",
                {.value = [](double y, double x) { return std::atan2(y, x); },
                 .derivatives = {[](double y, double x) { return atan2_slope(y, x); },
                                 [](double y, double x) { return atan2_slope(y, x); }},
                 .signed_zero = true})
          .risky(),
      pointwise("angle",
                {.value = [](double x) { return x < 0 ? M_PI : kUnlessNaN(x); }, .linear = true}),
      pointwise("hypot", {.value = [](double x, double y) { return std::hypot(x, y); },
                          .derivatives = {[](double x, double y) { return x / std::hypot(x, y); },
                                          [](double x, double y) { return y / std::hypot(x, y); }},
                          .piles_up = true})
          .risky(),
      pointwise("tanh", {.value = [](double x) { return std::tanh(x); },
                         .derivatives = {kUnlessNaN},
                         .image = {-1, 1}}),
      pointwise("asinh arcsinh",
                {.value = [](double x) { return std::asinh(x); }, .derivatives = {kUnlessNaN}}),
      pointwise("acosh arccosh",
                {.value = [](double x) { return std::acosh(x); },
                 .derivatives = {[](double x) { return 1 / std::sqrt(x * x - 1); }},
                 .breaks = {-1, 1}})
          .risky(),
      pointwise("atanh arctanh", {.value = [](double x) { return std::atanh(x); },
                                  .derivatives = {[](double x) { return 1 / (1 - x * x); }},
                                  .breaks = {-1, 1}})
          .risky(),
  };
}

}  // namespace torchvet::ops

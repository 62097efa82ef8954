// Error, gamma and Bessel functions, and the other members of torch.special.

#include <cmath>

#include "ir/ops/bounds.h"
#include "ir/ops/families.h"
#include "ir/ops/pointwise.h"

namespace torchvet::ops {
namespace {

using enum Accuracy;

OpSpec bounded(std::string_view names, Interval image) {
  return pointwise(names,
                   {.value = [](double x) { return x - x; }, .image = image, .accuracy = Outline});
}

/// With a pole at 0, and more at the negative whole numbers.
OpSpec gamma_like(std::string_view names, Pointwise function) {
  function.tame = {0, kInf};
  function.wild = Range::anything(DType::Float64);
  function.signed_zero = true;
  return pointwise(names, std::move(function)).risky();
}

/// Defined for positive numbers, with a pole at 0. Torch has their derivatives from 2.15 on.
OpSpec positive_only(std::string_view names, Formula outline, Interval image) {
  const auto slope = [](double x) { return x < 0 ? kNaN : 1 / x / x + (x - x); };
  return pointwise(names,
                   {.value = outline, .derivatives = {slope}, .image = image, .accuracy = Outline})
      .risky();
}

double logit(double x, double eps) {
  if (eps >= 0 && !std::isnan(x)) x = std::min(std::max(x, eps), 1 - eps);
  return std::log(x / (1 - x));
}

void logit_with_margin(Call& call) {
  static const Pointwise kLogit{.value = [](double x, double eps) { return logit(x, eps); },
                                .derivatives = {[](double x, double eps) {
                                  if (x < std::max(eps, 0.0) || x > 1 - std::max(eps, 0.0))
                                    return eps < 0 ? kNaN : 0;
                                  return 1 / (x * (1 - x));
                                }},
                                .breaks = {1},
                                .accuracy = Stepwise,
                                .absolute_error = 8,
                                .absent = {0, -1}};
  apply(kLogit, call);
  if (!call.has(1)) return;
  // Above one half the two ends cross, and which of them wins depends on the kernel.
  if (const double eps = call.in(1).high(); eps > 0.5 && eps < 1) {
    const Range ends = Range::symmetric(logit(eps, -1) + 8 * slack(call));
    call.result().range |= ends.widened(slack(call)).rounded(call.dtype());
  }
  // The kernel rounds 1 - eps, which moves the upper end and can make it 1.
  const double top = round_to(call.dtype(), 1 - call.in(1).low());
  const Range above = call.in(0).meet(Range::between(top, kInf));
  if (above.empty()) return;
  if (top < 1) {
    Range& result = call.result().range;
    result |= Range::point(logit(top, -1)).widened(slack(call)).rounded(call.dtype());
    return;
  }
  call.hazard({.region = above, .yields = Range::point(kInf)});
  gradient_pole(call, 0, above);
}

/// `x * log(Shift + y)`, which is 0 wherever `x` is.
template <int Shift>
OpSpec times_logarithm(std::string_view names) {
  static constexpr auto kLog = [](double y) { return Shift == 0 ? std::log(y) : std::log1p(y); };
  const Pointwise function{
      .value = [](double x, double y) { return x == 0 && !std::isnan(y) ? 0 : x * kLog(y); },
      .derivatives = {[](double x, double y) { return x == 0 && y <= -Shift ? 0 : kLog(y); },
                      [](double x, double y) {
                        return std::clamp(x, -1.0, 1.0) / (y + Shift) + x * 0;
                      }},
      .second_breaks = {1 - Shift, -Shift},
      .accuracy = Stepwise,
      .piles_up = true,
      .pole = [](double, double y) { return kLog(y); },
      .signed_zero = true,
      .blame = 1};
  return pointwise(names, function).risky();
}

}  // namespace

OpFamily special_functions() {
  const auto unless_nan = [](double x) { return std::isnan(x) ? x : 0; };
  const auto falling = [](double x) { return x < 0 ? kNaN : 1 / x; };
  return {
      pointwise("erf special_erf", {.value = [](double x) { return std::erf(x); },
                                    .derivatives = {unless_nan},
                                    .image = {-1, 1},
                                    .absolute_error = 8}),
      pointwise("erfc special_erfc", {.value = [](double x) { return std::erfc(x); },
                                      .derivatives = {unless_nan},
                                      .image = {0, 2},
                                      .absolute_error = 8}),
      pointwise("special_ndtr", {.value = [](double x) { return std::erfc(-x * M_SQRT1_2) / 2; },
                                 .derivatives = {unless_nan},
                                 .image = {0, 1},
                                 .accuracy = Stepwise,
                                 .absolute_error = 8}),
      pointwise("special_log_ndtr", {.value = [](double x) { return x >= 0 ? 0 : -x * x; },
                                     .derivatives = {[](double x) { return x > -1e3 ? 0 : kNaN; }},
                                     .breaks = {-1e3},
                                     .image = {-kInf, 0},
                                     .accuracy = Outline,
                                     .piles_up = true})
          .risky(),
      pointwise("special_erfcx",
                {.value = [](double x) { return x >= 0 ? 0 : 2 * std::exp(x * x); },
                 .derivatives = {[](double x) { return x >= 0 ? x - x : 4 * x * std::exp(x * x); }},
                 .image = {0, kInf},
                 .accuracy = Outline})
          .risky(),
      pointwise("erfinv special_erfinv", {.value = [](double x) { return std::atanh(x); },
                                          .derivatives = {[](double x) { return std::atanh(x); }},
                                          .breaks = {-1, 1},
                                          .image = {-6, 6},
                                          .accuracy = Outline})
          .risky(),
      pointwise("special_ndtri", {.value = [](double x) { return logit(x, -1); },
                                  .derivatives = {[](double x) { return logit(x, -1) / x; }},
                                  .breaks = {1},
                                  .image = {-39, 9},
                                  .accuracy = Outline})
          .risky(),
      OpSpec("logit special_logit", logit_with_margin).elementwise().risky(),
      pointwise("special_entr",
                {.value = [](double x) { return x < 0 ? -kInf : (x == 0 ? 0 : -x * std::log(x)); },
                 .derivatives = {[](double x) { return std::log(x); }},
                 .breaks = {1 / M_E, 1},
                 .accuracy = Stepwise,
                 .piles_up = true,
                 .pole = [](double x) { return x < 0 ? kInf : 0; }})
          .risky(),
      times_logarithm<0>("xlogy special_xlogy"),
      times_logarithm<1>("special_xlog1py"),
      gamma_like("lgamma special_gammaln",
                 {.value = [](double x) { return std::lgamma(x); },
                  .derivatives = {[](double x) { return 1 / x + (x - x); }},
                  .breaks = {1.4616321449683623},
                  .absolute_error = 8,
                  .piles_up = true,
                  .pole = [](double x) { return x == 0 ? kInf : 0; }}),
      gamma_like("digamma special_digamma special_psi",
                 {.value = [](double x) { return std::isinf(x) ? std::sqrt(x) : -1 / x; },
                  .derivatives = {[](double x) { return 1 / x / x + (x - x); }},
                  .accuracy = Outline}),
      pointwise("i0 special_i0 special_modified_bessel_i0",
                {.value = [](double x) { return std::isinf(x) ? kNaN : std::exp(std::abs(x)); },
                 .derivatives = {[](double x) { return std::exp(std::abs(x)); }},
                 .image = {0.999, kInf},
                 .accuracy = Outline})
          .risky(),
      pointwise("special_i1 special_modified_bessel_i1",
                {.value = [](double x) { return std::isinf(x) ? kNaN : 2 * std::sinh(x); },
                 .derivatives = {[](double x) { return std::exp(std::abs(x)); }},
                 .accuracy = Outline})
          .risky(),
      bounded("special_i0e", {0, 1.001}),
      bounded("special_i1e", {-0.22, 0.22}),
      bounded("special_bessel_j0 special_bessel_j1 special_spherical_bessel_j0", {-1.001, 1.001}),
      pointwise("sinc special_sinc",
                {.value = [](double x) { return x - x; },
                 .derivatives = {[](double x) { return x == 0 ? 0 : 1 / x / x + (x - x); }},
                 .image = {-0.22, 1},
                 .accuracy = Outline})
          .risky(),
      positive_only("special_bessel_y0", [](double x) { return std::log(x) + (x - x); },
                    {-kInf, 1}),
      positive_only("special_bessel_y1", [](double x) { return x < 0 ? kNaN : -1 / x + (x - x); },
                    {-kInf, 1}),
      positive_only("special_modified_bessel_k0 special_modified_bessel_k1", falling, {0, kInf}),
      positive_only("special_scaled_modified_bessel_k0 special_scaled_modified_bessel_k1", falling,
                    {0, kInf})
          .no_gradient(),
  };
}

}  // namespace torchvet::ops

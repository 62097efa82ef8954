// Activation functions, clamps, and elementwise minima and maxima.

#include <cmath>

#include "ir/ops/bounds.h"
#include "ir/ops/families.h"
#include "ir/ops/pointwise.h"

namespace torchvet::ops {
namespace {

using enum Accuracy;

double larger(double x, double y) { return std::isnan(x) || std::isnan(y) ? kNaN : std::max(x, y); }
double smaller(double x, double y) { return -larger(-x, -y); }
double clamped(double x, double low, double high) { return smaller(larger(x, low), high); }
double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return larger(x, 0) + std::log1p(std::exp(-std::abs(x))); }

constexpr auto kUnlessNaN = [](double x) { return std::isnan(x) ? x : 0; };

Range everywhere(const Call& /*call*/) { return Range::anything(DType::Float64); }

Range strictly_between(double low, double high, const Call& call) {
  const DType dtype = call.dtype();
  return Range::between(next_above(dtype, round_to(dtype, low)),
                        high == kInf ? kInf : next_below(dtype, round_to(dtype, high)))
      .join(Range::point(kNaN));
}

/// The result is one of the operands, and backward passes the gradient to that one.
OpSpec choice(std::string_view names, Formula value, Range (*passes)(const Call&) = everywhere,
              Formula::Inputs absent = {}) {
  return pointwise(names, {.value = value, .accuracy = Exact, .linear = true, .absent = absent})
      .selects(passes);
}

/// `x` times a gate, with one dip below zero.
OpSpec gated(std::string_view names, Formula value, double dip_at, double lowest) {
  return pointwise(
      names, {.value = value, .breaks = {dip_at}, .image = {lowest, kInf}, .absolute_error = 16});
}

void gelu(Call& call) {
  static const Pointwise kExact{.value = [](double x) { return x * std::erfc(-x * M_SQRT1_2) / 2; },
                                .breaks = {-0.7517915},
                                .image = {-0.171, kInf},
                                .absolute_error = 32};
  static const Pointwise kTanh = [] {
    Pointwise approximation = kExact;
    approximation.value = [](double x) {
      return x * sigmoid(2 * M_2_SQRTPI * M_SQRT1_2 * (x + 0.044715 * x * x * x));
    };
    return approximation;
  }();
  apply(call.text("approximate") == "tanh" ? kTanh : kExact, call);
  if (call.in(0).plus_inf) {  // Some kernels multiply it by 0.
    call.hazard({.kind = Hazard::Kind::Inherited,
                 .region = Range::point(kInf),
                 .yields = Range::point(kNaN)});
  }
}

/// Past its threshold the kernel returns the operand itself.
void soft_plus(Call& call) {
  static const Pointwise kSmooth{
      .value = [](double x, double beta) { return softplus(beta * x) / beta; },
      .derivatives = {kUnlessNaN},
      .piles_up = true,
      .absent = {0, 1}};
  apply(kSmooth, call);
  const Range& x = call.in(0);
  const Range beta = call.in_or(1, 1);
  const Range threshold = call.in_or(2, 20).widened(slack(call));
  const Range linear = beta.low() > 0 && threshold.low() > 0
                           ? x.meet(Range::between(threshold.low() / beta.high(), kInf))
                           : x;
  call.result().range |= linear.finite_part().rounded(call.dtype());
  const double overflow_at = std::log(limits(arithmetic_dtype(call.dtype())).highest) - 1;
  if (std::min(threshold.high(), times(x, beta).high()) < overflow_at) return;
  call.hazard({.kind = Hazard::Kind::Overflow, .region = x, .yields = Range::non_finite()});
  gradient_pole(call, 0, x);
}

void threshold(Call& call) {
  const Range& x = call.in(0);
  const double edge = call.in(1).low();
  Range result = x.meet(strictly_between(edge, kInf, call));
  // A 16-bit kernel may compare with the edge unrounded.
  result |= x.meet(Range::point(round_to(call.dtype(), edge)));
  if (x.minus_inf || x.low() <= call.in(1).high() + std::abs(edge) * slack(call))
    result |= call.in(2);
  call.give(result);
}

void shrink(Call& call) { call.give(with_zero(call.in(0)).hull()); }

void leaky_with_random_slope(Call& call) {
  const Range slope = call.in("lower").join(call.in("upper")).hull();
  const Range& x = call.in(0);
  call.give(times(x, slope.join(Range::point(1))).widened(slack(call)));
}

}  // namespace

OpFamily activations() {
  return {
      choice(
          "relu", [](double x) { return larger(x, 0); },
          [](const Call& call) { return strictly_between(0, kInf, call); }),
      choice(
          "relu6", [](double x) { return clamped(x, 0, 6); },
          [](const Call& call) { return strictly_between(0, 6, call); }),
      choice(
          "hardtanh", [](double x, double low, double high) { return clamped(x, low, high); },
          [](const Call& call) {
            return strictly_between(call.in_or(1, -1).low(), call.in_or(2, 1).high(), call);
          },
          {0, -1, 1}),
      choice("clamp clip", [](double x, double low, double high) { return clamped(x, low, high); },
             everywhere, {0, -kInf, kInf}),
      choice("clamp_min maximum max.other prim::max",
             [](double x, double y) { return larger(x, y); }),
      choice("clamp_max minimum min.other prim::min",
             [](double x, double y) { return smaller(x, y); }),
      choice("fmax", [](double x, double y) { return std::fmax(x, y); }),
      choice("fmin", [](double x, double y) { return std::fmin(x, y); }),
      OpSpec("threshold", threshold).elementwise().selects(everywhere),
      OpSpec("hardshrink softshrink", shrink).elementwise(),
      pointwise("leaky_relu",
                {.value = [](double x, double slope) { return x > 0 ? x : x * slope; },
                 .piles_up = true,
                 .linear = true,
                 .absent = {0, 0.01}}),
      // Not elementwise: the weight lines up with the channels.
      OpSpec("prelu _prelu_kernel",
             [](Call& call) {
               const Range& x = call.in(0);
               call.give(x.meet(up_to(kInf)).join(times({.negative = x.negative}, call.in(1))));
             }),
      OpSpec("rrelu rrelu_with_noise", leaky_with_random_slope).random(),
      pointwise("elu", {.value =
                            [](double x, double alpha, double scale, double input_scale) {
                              return scale * (x > 0 ? x : alpha * std::expm1(x * input_scale));
                            },
                        .derivatives = {kUnlessNaN},
                        .piles_up = true,
                        .absent = {0, 1, 1, 1}}),
      pointwise("celu",
                {.value = [](double x, double a) { return x > 0 ? x : a * std::expm1(x / a); },
                 .derivatives = {[](double x, double a) { return x > 0 ? 1 : std::exp(x / a); }},
                 .absent = {0, 1}}),
      pointwise("selu", {.value =
                             [](double x) {
                               return 1.0507009873554805 *
                                      (x > 0 ? x : 1.6732632423543772 * std::expm1(x));
                             },
                         .derivatives = {kUnlessNaN},
                         .piles_up = true}),
      pointwise("sigmoid special_expit", {.value = [](double x) { return sigmoid(x); },
                                          .derivatives = {kUnlessNaN},
                                          .image = {0, 1}}),
      pointwise("hardsigmoid", {.value = [](double x) { return clamped(x + 3, 0, 6) / 6; },
                                .image = {0, 1},
                                .absolute_error = 1,
                                .linear = true}),
      pointwise("log_sigmoid", {.value = [](double x) { return -softplus(-x); },
                                .derivatives = {kUnlessNaN},
                                .image = {-kInf, 0}}),
      OpSpec("softplus", soft_plus).elementwise(),
      OpSpec("gelu", gelu).elementwise(),
      gated(
          "silu", [](double x) { return x * sigmoid(x); }, -1.2784645, -0.279),
      gated(
          "mish", [](double x) { return x * std::tanh(softplus(x)); }, -1.1924312, -0.309),
      gated(
          "hardswish", [](double x) { return x * (clamped(x + 3, 0, 6) / 6); }, -1.5, -0.375),
      OpSpec("glu", shrink),
  };
}

}  // namespace torchvet::ops

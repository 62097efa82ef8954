// Softmax and the normalisation layers.

#include <cmath>

#include "ir/ops/bounds.h"
#include "ir/ops/families.h"

namespace torchvet::ops {
namespace {

/// States the NaN of a row that has +inf or nothing finite. Returns the finite scores.
Range check_scores(Call& call) {
  Range x = call.in(0);
  const Range some = call.abstract(0).some_along(call.dims(1));
  const bool all_masked = some.minus_inf && !call.node().is_any_of("_safe_softmax");
  if (x.plus_inf || all_masked) {
    call.hazard({.kind = Hazard::Kind::Inherited,
                 .region = x.non_finite_part(),
                 .yields = Range::point(kNaN),
                 .cause = all_masked ? "get a row that is all -inf" : ""});
  }
  if (x.plus_inf || all_masked || x.nan) call.inherit_in_backward();
  return x.has_finite() ? x.finite_part() : Range::point(0);
}

void softmax(Call& call) {
  const Range x = check_scores(call);
  const Dims dims = call.dims(1);
  const double n = std::max(most(count_along(dims, call.type(0))), 1.0);
  const double error = slack(call) + std::min(0.01, n * epsilon(arithmetic_dtype(call.dtype())));
  const double span = (x.high() - x.low()) * (1 + error);
  double least = call.in(0).minus_inf ? 0 : std::exp(-span) / n * (1 - error);
  const DType arithmetic = arithmetic_dtype(call.dtype());
  if (least < limits(arithmetic).tiniest / epsilon(arithmetic)) least = 0;
  Abstract& result = call.give(Range::between(least, 1));
  result.range.nan = call.in(0).nan;
  const bool zero_rows = call.in(0).minus_inf && call.node().is_any_of("_safe_softmax");
  if (dims == 0 || zero_rows) return;
  result.rows.push_back(
      {dims, Range::between((1 - error) / n, 1).rounded(call.dtype()), 1 + error});
}

void log_softmax(Call& call) {
  const Range x = check_scores(call);
  const Dims dims = call.dims(1);
  const double log_n = std::log(std::max(most(count_along(dims, call.type(0))), 1.0));
  const double error = slack(call) * (1 + log_n);
  const Range finite = up_to((x.high() - x.low() + log_n) * (1 + error) + error).negated();
  Abstract& result = call.give(finite);
  result.range.nan = call.in(0).nan;
  result.range.minus_inf |= call.in(0).minus_inf || call.in(0).plus_inf;
  if (dims != 0) result.rows.push_back({dims, Range::between(-log_n - error, 0)});
}

void give_affine(Call& call, const Range& normalised) {
  const Range scaled = times(normalised, call.in_or("weight", 1)).widened(slack(call));
  call.give(plus(scaled, call.in_or("bias", 0).widened(slack(call))));
}

/// Values divided by the spread of `count` of them, of which none is larger than sqrt(count).
void standardise(Call& call, int64_t count) {
  // The mean's own rounding error is divided too, by as little as sqrt(eps).
  const double eps = round_to(arithmetic_dtype(call.dtype()), call.in_or("eps", 1e-7).low());
  const double bound = std::sqrt(std::max(most(count), 1.0));
  if (eps > 0) {
    const double noise = call.in(0).magnitude() * slack(call) / std::sqrt(eps);
    return give_affine(call, Range::symmetric(bound * 1.01 + std::min(noise, bound)));
  }
  call.give(Range::finite(call.dtype()));
  const std::string_view cause = "divide by a spread of 0, since its eps is not positive,";
  call.hazard({.kind = Hazard::Kind::Undefined, .yields = Range::non_finite(), .cause = cause});
  call.inherit_in_backward();
}

int64_t share(int64_t count, int64_t parts) {
  return count > 0 && parts > 0 ? count / parts : kUnknownSize;
}

void layer_norm(Call& call) {
  const auto* shape = call.operand(1).as<Operand::List>();
  int64_t count = shape == nullptr ? kUnknownSize : 1;
  for (size_t i = 0; shape != nullptr && i < shape->size(); ++i) {
    const auto* size = (*shape)[i].as<int64_t>();
    count = multiply_sizes(count, size == nullptr ? kUnknownSize : *size);
  }
  standardise(call, count);
}

void with_running_statistics(Call& call) {
  const Range variance = plus(call.in("running_var"), call.in("eps")).widened(slack(call));
  if (variance.low() <= 0) {
    call.hazard({.operand = call.index("running_var"),
                 .region = call.in("running_var").meet(Range::between(-kInf, 0)),
                 .yields = Range::non_finite()});
    call.inherit_in_backward();
  }
  const Range& x = call.in(0);
  const Range& mean = call.in("running_mean");
  const double scale = 1 / std::sqrt(variance.positive.empty() ? 1 : variance.positive.low);
  give_affine(call, times(Range::symmetric(x.magnitude()), scale)
                        .join(times(with_zero(minus(x, mean)).hull(), scale))
                        .widened(slack(call)));
}

void batch_norm(Call& call) {
  const char* flag = call.node().index_of("use_input_stats") ? "use_input_stats" : "training";
  const bool from_batch = call.may_be_on(flag) || call.node().is_any_of("_batch_norm_with_update");
  Range result;
  if (from_batch) {
    standardise(call, share(call.type(0).count(), call.type(0).size(1)));
    result = call.result().range;
  }
  if ((!from_batch || (call.has(flag) && call.may_be_off(flag))) && call.has("running_var")) {
    with_running_statistics(call);
  }
  call.result().range |= result;
  if (call.result_count() < 5) return;
  // The functional form returns the new running mean and variance last.
  const Range& x = call.in(0);
  const Range& momentum = call.in("momentum");
  const auto blended = [&](const Range& running, const Range& measured) {
    const Range kept = times(running, minus(Range::point(1), momentum));
    return roughly(with_zero(plus(kept, times(measured, momentum))).join(running).hull(), call);
  };
  const double width = x.high() - x.low() + x.magnitude() * slack(call);
  call.give(blended(call.in("running_mean"), x.hull()), 3);
  call.give(blended(call.in("running_var"), up_to(width * width)), 4);
}

void weight_norm(Call& call) {
  const Range& direction = call.in(0);
  const double length = call.in(1).magnitude();
  // A tiny length over the norm is subnormal, and rounding can double that.
  call.give(Range::symmetric(length < 1e-18 ? 2 * length : length).widened(slack(call) + 1e-3));
  if (direction.least_magnitude() > 1e-18) return;
  Hazard zero_vector{
      .region = direction.meet(Range::symmetric(1e-18)),
      .yields = Range::non_finite(),
      .cause = "get a weight vector that is all zero",
      .excuse = direction.is_point() ? Hazard::Excuse::None : Hazard::Excuse::Always};
  call.hazard(zero_vector);
  call.gradient_hazard(zero_vector);
  zero_vector.operand = 1;
  zero_vector.region = call.in(1);
  call.gradient_hazard(zero_vector);
}

}  // namespace

OpFamily normalisation() {
  return {
      OpSpec("softmax _softmax special_softmax _safe_softmax", softmax).exact(),
      OpSpec("log_softmax _log_softmax special_log_softmax", log_softmax).exact(),
      OpSpec("layer_norm native_layer_norm rms_norm _fused_rms_norm", layer_norm).risky().layer(),
      OpSpec(
          "group_norm native_group_norm",
          [](Call& call) { standardise(call, share(call.type(0).count(), call.type(0).size(0))); })
          .risky()
          .layer(),
      OpSpec("batch_norm instance_norm native_batch_norm _native_batch_norm_legit "
             "_native_batch_norm_legit_functional _native_batch_norm_legit_no_training "
             "_batch_norm_with_update _batch_norm_no_update",
             batch_norm)
          .risky()
          .layer(),
      OpSpec("_weight_norm _weight_norm_interface", weight_norm).risky(),
      OpSpec("renorm", [](Call& call) { call.give(with_zero(call.in(0)).hull()); }),
  };
}

}  // namespace torchvet::ops

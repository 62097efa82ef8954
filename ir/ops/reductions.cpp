// Sums, extremes, spreads and norms along dimensions, and their running forms.

#include <cfloat>
#include <cmath>

#include "ir/ops/bounds.h"
#include "ir/ops/families.h"

namespace torchvet::ops {
namespace {

int64_t reduced_count(const Call& call) { return count_along(call.dims(), call.type(0)); }

bool skips_nan(const Call& call) { return call.node().is_any_of("nansum nanmean"); }

/// Adds the NaN and infinities of the terms to their sum.
void give_total(Call& call, const Range& total, Range terms) {
  terms.nan &= !skips_nan(call);
  call.give(total.join(terms.non_finite_part()));
  if (terms.plus_inf && terms.minus_inf) {
    call.hazard({.kind = Hazard::Kind::Inherited,
                 .region = terms.non_finite_part(),
                 .yields = Range::point(kNaN)});
  }
}

/// The operand in the dtype that the operator adds in.
Range terms_of(const Call& call) {
  const Range& x = call.in(0);
  const Range terms = call.has("dtype") ? x.rounded(call.dtype()) : x;
  return x.nan && skips_nan(call) ? with_zero(terms) : terms;
}

/// Narrows a sum with what is known of each row, when the sum is divided by `divisor`.
Range within_rows(const Call& call, const Range& total, double divisor) {
  const Abstract& x = call.abstract(0);
  const double cap = x.total_along(call.dims()) * (1 + slack(call)) / divisor;
  double floor = -cap;
  const Range some = x.some_along(call.dims());
  const bool drops_terms = (x.range.nan && skips_nan(call)) ||
                           (is_integral(call.dtype()) && !is_integral(call.type(0).dtype));
  if (x.range.low() >= 0 && some.has_finite() && !drops_terms &&
      !may_be_empty(reduced_count(call))) {
    floor = some.low() / divisor;
  }
  return total.meet(Range::between(floor, cap));
}

void sum(Call& call) {
  const Range terms = terms_of(call);
  give_total(call, within_rows(call, sum_of(terms, reduced_count(call), call), 1), terms);
}

void mean(Call& call) {
  const Range terms = terms_of(call);
  const int64_t count = reduced_count(call);
  const Range means = mean_of(terms, count, call);
  give_total(call, count > 0 && !terms.nan ? within_rows(call, means, most(count)) : means, terms);
  refuse_empty_mean(call, count);
  if (!skips_nan(call)) return;
  hold(call, sum_of(terms, count, call));
  if (terms.nan) {
    call.result().range.nan = true;
    call.inherit_in_backward();
  }
}

void running_sum(Call& call) {
  const Range terms = terms_of(call);
  const Range longest = sum_of(terms, reduced_count(call), call).join(terms.finite_part());
  const bool cancels = terms.low() < 0 && terms.high() > 0;
  give_total(call, cancels ? longest.hull() : longest, terms);
}

void product(Call& call) {
  const Range x = terms_of(call);
  const int64_t count = reduced_count(call);
  const double error = is_integral(call.dtype()) ? 0 : std::min(0.5, slack(call) * most(count));
  const auto extreme = [&](double base) { return std::pow(base, most(count)); };
  double largest = std::max(x.magnitude(), extreme(x.magnitude()));
  if (x.magnitude() > 1) largest = std::min(largest * (1 + error), DBL_MAX);
  const double least = std::min(x.least_magnitude(), extreme(x.least_magnitude())) * (1 - error);
  Range result = Range::between(std::min(least, largest), largest);
  if (x.low() < 0) result |= result.negated();
  if (may_be_empty(count)) result |= Range::point(1);
  call.give(result);
  hold(call, result);
  if (!call.saturates() && largest > limits(call.dtype()).highest)
    gradient_pole(call, 0, call.in(0));
}

/// The largest of each row is at least as large as any element that each row is known to have.
Range largest_of(const Abstract& x, Dims dims) {
  const Range some = x.some_along(dims);
  if (some.minus_inf || !some.has_finite()) return x.range;
  return x.range.meet(Range::between(some.low(), kInf).join(Range::point(kNaN)));
}

void give_picked(Call& call, const Range& values) {
  call.give(values);
  if (is_integral(call.dtype(1)) && !call.node().is_any_of("aminmax")) {
    call.give(up_to(std::max(0.0, most(reduced_count(call)) - 1)), 1);
  } else {
    call.give(values, 1);
  }
  // Ties share the gradient, and a NaN equals nothing: 0 / 0.
  if (values.nan) call.inherit_in_backward();
}

void refuse_empty(Call& call) {
  if (may_be_empty(reduced_count(call))) {
    call.hazard({.kind = Hazard::Kind::Undefined, .cause = "get no elements"});
  }
}

void maximum(Call& call) {
  give_picked(call, largest_of(call.abstract(0), call.dims()));
  refuse_empty(call);
}

void minimum(Call& call) {
  give_picked(call, call.in(0));
  refuse_empty(call);
}

void middle(Call& call) {
  give_picked(call, call.in(0));
  if (!call.has("dim")) refuse_empty_mean(call, reduced_count(call));
}

void quantile(Call& call) {
  call.require("q", Range::between(0, 1));
  call.give(roughly(call.in(0).hull(), call));
}

Transfer truth(bool of_all) {
  return [of_all](Call& call) {
    const bool on = call.may_be_on(0);
    const bool off = call.may_be_off(0);
    const bool empty = may_be_empty(reduced_count(call));
    const Range some = call.abstract(0).some_along(call.dims());
    Range result;
    if (on || (empty && of_all)) result |= Range::point(1);
    if ((off && (of_all || some.zero)) || (empty && !of_all)) result |= Range::point(0);
    call.give(result);
  };
}

void log_sum_exp(Call& call) {
  const bool running = call.node().is_any_of("logcumsumexp");
  const int64_t count = reduced_count(call);
  const Range top = running ? call.in(0) : largest_of(call.abstract(0), call.dims());
  const double error = slack(call) * (1 + std::log(std::max(most(count), 1.0)));
  const Range above = Range::between(0, std::log(std::max(most(count), 1.0)) + error);
  call.give(plus(top, above).widened(slack(call)).join(top));
  if (may_be_empty(count) && !running) {
    call.hazard({.kind = Hazard::Kind::Undefined,
                 .yields = Range::point(-kInf),
                 .cause = "get no elements"});
  }
  // Backward takes exp(x - result), and -inf - -inf is NaN.
  if (!top.is_finite()) {
    call.gradient_hazard({.kind = Hazard::Kind::Inherited,
                          .region = call.in(0),
                          .yields = Range::point(kNaN),
                          .cause = top.minus_inf ? "get a row that is all -inf" : ""});
  }
}

Transfer spread(bool root) {
  return [root](Call& call) {
    const Range& x = call.in(0);
    const int64_t count = reduced_count(call);
    const double correction =
        call.has("correction") ? call.in("correction").high() : call.in_or("unbiased", 1).high();
    const double n = count < 0 ? std::max(2.0, correction + 1) : most(count);
    const double width = x.high() - x.low() + x.magnitude() * slack(call);
    const double deviation =
        width / 2 * std::sqrt(n / std::clamp(n - correction, DBL_MIN, std::max(n, 1.0)));
    const bool too_few = count >= 0 && (n <= correction || count == 0);
    call.give(too_few ? Range{}
                      : up_to(root ? deviation : deviation * deviation).widened(slack(call)));
    call.give(mean_of(x, count, call).widened(slack(call)), 1);
    if (!too_few && count != kDataDependentSize) return;
    const bool of_one = count == 1 && correction == 1;
    const std::string_view cause =
        of_one ? "get a single element, which has no unbiased spread," : "get too few elements";
    call.hazard({.kind = Hazard::Kind::Undefined,
                 .yields = count <= 1 ? Range::point(kNaN)
                                      : Range::between(kInf, kInf).join(Range::point(kNaN)),
                 .cause = cause});
    gradient_pole(call, 0, x, cause);
  };
}

/// The p-norm of `count` elements from `x`, of which one lies in `some`.
void give_norm(Call& call, const Range& x, const Range& some, int64_t count, const Range& order) {
  const double p = order.plus_inf ? kInf : order.low();
  if (!order.is_point() && !order.plus_inf) {
    call.give(up_to(kInf));
    return;
  }
  if (p == 0) {
    call.give(up_to(most(count)));
    return;
  }
  const double spread = p > 0 ? std::pow(std::max(most(count), 1.0), 1 / p) : 1;
  const double error = slack(call) * std::max(1.0, 1 / std::abs(p)) + 1e-4;
  const double largest = x.magnitude() * spread * (1 + error);
  // A power that underflows counts as 0, so a norm is 0 or not far below that root.
  const double tiniest = limits(arithmetic_dtype(call.dtype())).tiniest;
  const double root = p > 1 && p < kInf ? std::pow(tiniest, 1 / p) / 2 : 0;
  const double least = p > 0 && !may_be_empty(count) ? some.least_magnitude() * (1 - error) : 0;
  const bool vanishes = least <= 1e3 * root;
  const double gap = count > 1 ? root : 0;  // The norm of one element is taken without a power.
  Range result = up_to(largest).meet(Range::between(vanishes ? gap : least, kInf));
  result.zero |= vanishes;
  call.give(result);
  if (p >= 1) return;
  // Backward takes |x|^(p - 1).
  const double steep = std::max(1e-20, 4 * std::pow(limits(call.dtype()).highest, 1 / (p - 1)));
  if (x.least_magnitude() < steep) gradient_pole(call, 0, call.in(0));
}

Range order_of(const Call& call) {
  if (call.node().index_of("ord"))
    return call.text("ord").empty() ? call.in_or("ord", 2) : Range::point(2);
  return call.in_or("p", 2);
}

void vector_norm(Call& call) {
  const Dims dims = call.dims();
  give_norm(call, call.in(0), call.abstract(0).some_along(dims), reduced_count(call),
            order_of(call));
}

/// None is larger than the sum of the elements' sizes.
void matrix_norm(Call& call) {
  call.give(up_to(call.in(0).magnitude() * most(call.type(0).count()) * 1.01));
}

void vector_or_matrix_norm(Call& call) {
  const auto& shape = call.type(0).shape;
  const auto* dims = call.operand("dim").as<Operand::List>();
  const size_t rank = dims != nullptr ? dims->size() : shape.value_or(Shape{}).size();
  const bool euclidean = !call.has("ord") || call.text("ord") == "fro";
  if (euclidean || rank == 1) return vector_norm(call);
  if (rank == 2 || !call.text("ord").empty()) return matrix_norm(call);
  vector_norm(call);  // For its hazards, as it may be either.
  call.give(Range::finite(call.dtype()).absolute());
}

void distance(Call& call) {
  const Range& other = call.node().is_any_of("pdist _pdist_forward") ? call.in(0) : call.in(1);
  Range gaps = with_zero(plus(minus(call.in(0), other), call.in_or("eps", 0))).hull();
  // Large inputs go through |x|² + |y|² - 2xy, which cancels.
  const Range sizes = up_to(call.in(0).magnitude() + other.magnitude());
  gaps |= Range::symmetric(sizes.high() * std::sqrt(slack(call)));
  const int64_t count = call.node().is_any_of("dist")
                            ? kUnknownSize
                            : std::max(call.type(0).size(-1), call.type(1).size(-1));
  give_norm(call, gaps, gaps, count, order_of(call));
  if (call.node().is_any_of("cdist _cdist_forward"))
    hold(call, sum_of(squared(sizes), count, call));
}

void cosine(Call& call) {
  const DType dtype = call.dtype();
  const double eps = round_to(dtype, call.in_or("eps", 1e-8).low());
  // A norm among the denormals, or one whose squares are, can come out far too small.
  const double reliable = std::max(limits(dtype).tiniest / epsilon(dtype),
                                   1e3 * std::sqrt(limits(arithmetic_dtype(dtype)).tiniest));
  const bool exact = std::max(eps, call.in(0).join(call.in(1)).least_magnitude()) >= reliable;
  call.give(exact ? Range::symmetric(1 + slack(call)) : Range::finite(dtype));
  if (eps > 0) return;
  for (const unsigned side : {0U, 1U}) {
    if (call.in(side).least_magnitude() > 1e-3) continue;
    call.hazard({.operand = side,
                 .region = Range::point(0),
                 .yields = Range::non_finite(),
                 .cause = "get a zero vector, and its eps rounds to 0,"});
    gradient_pole(call, 0, call.in(0));
    gradient_pole(call, 1, call.in(1));
  }
}

void difference(Call& call) {
  Range all = call.in(0).join(call.in("prepend")).join(call.in("append"));
  const Range original = all;
  for (int n = 0; n < std::min(call.in_or("n", 1).high(), 2100.0); ++n) {
    all = minus(all, all).widened(slack(call));
  }
  call.give(call.dtype() == DType::Bool ? Range::finite(DType::Bool) : all.join(original));
  if (call.in_or("n", 1).high() > 1) hold(call, all);
}

}  // namespace

OpFamily reductions() {
  const auto picked = [](Call& call) { give_picked(call, call.in(0)); };
  return {
      OpSpec("sum nansum", sum).exact(),
      OpSpec("mean nanmean", mean).exact(),
      OpSpec("cumsum", running_sum).exact(),
      OpSpec("prod cumprod", product),
      OpSpec("max amax", maximum).exact(),
      OpSpec("min amin aminmax", minimum).exact(),
      OpSpec("median nanmedian", middle).exact(),
      OpSpec("kthvalue mode cummax cummin", picked).exact(),
      OpSpec("quantile nanquantile", quantile).risky(),
      OpSpec("all _is_all_true", truth(true)).exact().no_gradient(),
      OpSpec("any _is_any_true", truth(false)).exact().no_gradient(),
      OpSpec("logsumexp special_logsumexp logcumsumexp", log_sum_exp).exact(),
      OpSpec("std std_mean", spread(true)).risky().magnitude(),
      OpSpec("var var_mean", spread(false)).risky().magnitude(),
      OpSpec("norm linalg_vector_norm frobenius_norm", vector_norm).magnitude(),
      OpSpec("linalg_matrix_norm nuclear_norm", matrix_norm).magnitude(),
      OpSpec("linalg_norm", vector_or_matrix_norm).magnitude(),
      OpSpec("dist cdist _cdist_forward pdist _pdist_forward pairwise_distance", distance),
      OpSpec("cosine_similarity", cosine).risky(),
      OpSpec("diff", difference),
      OpSpec("trace",
             [](Call& call) { call.give(partial_sum_of(call.in(0), call.type(0).size(0), call)); }),
  };
}

}  // namespace torchvet::ops

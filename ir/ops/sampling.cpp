// Random numbers and dropout.

#include <cmath>

#include "ir/ops/bounds.h"
#include "ir/ops/families.h"

namespace torchvet::ops {
namespace {

/// No normal sample lies further out: the uniform number behind it has 53 bits at most.
constexpr double kDeviations = 9;

Transfer within(Range range) {
  return [range](Call& call) { call.give(range); };
}

void any_positive(Call& call) { call.give(Range::finite(call.dtype()).absolute()); }

void normal(Call& call) {
  const Range deviation = call.in_or("std", 1);
  if (call.has("std")) call.require("std", up_to(kInf));
  const Range noise = times(deviation, Range::symmetric(kDeviations));
  call.give(plus(call.in_or("mean", 0), noise).widened(slack(call)));
}

void bernoulli(Call& call) {
  call.require(call.has("p") ? Arg("p") : Arg(0), Range::between(0, 1));
  call.give(Range::finite(DType::Bool));
}

/// The count is an int64 on its way, and wraps around.
void poisson(Call& call) {
  const Range& rate = call.in(0);
  call.require(0, up_to(kInf));
  const double largest = rate.magnitude() + 20 * std::sqrt(rate.magnitude()) + 100;
  const bool wraps = rate.plus_inf || largest > limits(DType::Int64).highest;
  call.give(wraps ? Range::finite(DType::Int64) : up_to(largest));
  if (rate.is_finite()) return;
  call.hazard({.kind = Hazard::Kind::Inherited, .region = rate.non_finite_part()});
}

void gamma(Call& call) {
  const Range& shape = call.in(0);
  const bool normalises = call.node().is_any_of("_sample_dirichlet");
  const Range any = Range::finite(call.dtype());
  call.give(any.meet(up_to(normalises ? 1 : kInf)).without_zero());
  const Range negative{.negative = shape.negative};
  if (!negative.empty()) call.hazard({.region = negative, .yields = Range::non_finite()});
  // Backward takes the digamma of the shape, which is about -1 / shape.
  gradient_pole(call, 0, shape.meet(Range::between(-kInf, 1 / std::sqrt(any.high()))));
}

void multinomial(Call& call) {
  call.require(0, up_to(kInf));
  if (call.abstract(0).some_along(kLastDim).zero) {
    call.hazard({.kind = Hazard::Kind::Undefined,
                 .region = Range::point(0),
                 .cause = "get a row of weights that is all zero"});
  }
  if (!call.in(0).is_finite()) {
    call.hazard({.kind = Hazard::Kind::Inherited, .region = call.in(0).non_finite_part()});
  }
  call.give(up_to(most(call.type(0).size(-1)) - 1));
}

void dropout(Call& call) {
  const Abstract& x = call.abstract(0);
  const Range p = call.in_or("p", 0.5);
  call.give(Range::finite(DType::Bool), 1);
  if ((call.has("train") && !call.may_be_on("train")) || p == Range::point(0)) {
    call.result() = x;
    return;
  }
  const double scale = p.high() < 1 ? (1 + slack(call)) / (1 - p.high()) : 1;
  Abstract& result = call.give(with_zero(times(x.range, Range::between(1, scale))));
  result.range |= x.range.non_finite_part();
  for (const Row& row : x.rows) {
    if (row.total < kInf) result.rows.push_back({row.dims, result.range, row.total * scale});
  }
  if (x.range.has_inf()) {  // It multiplies by its mask.
    call.hazard({.kind = Hazard::Kind::Inherited,
                 .region = x.range.non_finite_part(),
                 .yields = Range::point(kNaN)});
  }
}

OpSpec draws(std::string_view names, Transfer transfer) {
  return OpSpec(names, std::move(transfer)).random().shape_only({"self"});
}

}  // namespace

OpFamily sampling() {
  return {
      draws("rand rand_like", within(Range::between(0, 1))),
      draws("randn randn_like", within(Range::symmetric(kDeviations))),
      draws("randint randint_like",
            [](Call& call) {
              call.give(Range::between(call.in_or("low", 0).low(), call.in("high").high() - 1));
            }),
      draws("randperm", [](Call& call) { call.give(up_to(call.in(0).high())); }),
      draws("uniform",
            [](Call& call) { call.give(call.in_or("from", 0).join(call.in_or("to", 1)).hull()); }),
      draws("normal normal_functional", normal).risky(),
      draws("exponential",
            [](Call& call) {
              const Range rate = call.in_or("lambd", 1);
              call.give(Range::between(1e-17 / rate.high(), 750 / rate.low()).finite_part());
            }),
      draws("geometric log_normal", any_positive),
      draws("random", any_finite),
      draws("cauchy",
            [](Call& call) {
              any_finite(call);
              hold(call, Range::finite(DType::Float32));  // Its tails pass the largest float16.
            }),
      OpSpec("bernoulli", bernoulli).random().risky().zero_gradient(),
      OpSpec("multinomial", multinomial).exact().random().risky().no_gradient(),
      OpSpec("poisson", poisson).exact().random().risky().zero_gradient(),
      OpSpec("binomial", any_positive).random().zero_gradient(),
      OpSpec("_standard_gamma _sample_dirichlet", gamma).random().risky(),
      OpSpec("dropout feature_dropout native_dropout", dropout).exact().random(),
      OpSpec("alpha_dropout feature_alpha_dropout",
             [](Call& call) {
               const double kept = std::max(1 - call.in("p").high(), 1e-9);
               call.give(Range::symmetric((call.in(0).magnitude() + 4) / kept).finite_part());
             })
          .random(),
  };
}

}  // namespace torchvet::ops

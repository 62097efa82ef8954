// Writes into part of a tensor, which replace or accumulate.

#include <cmath>

#include "ir/ops/bounds.h"
#include "ir/ops/families.h"

namespace torchvet::ops {
namespace {

Transfer replaces(Arg source) {
  return [source](Call& call) { call.give(call.in(0).join(call.in(source))); };
}

/// Any number of the `count` terms may land on one element.
void accumulate(Call& call, const Range& terms, int64_t count) {
  const Range& base = call.in(0);
  const Range sums = plus(base, partial_sum_of(terms, count, call)).widened(slack(call));
  const bool one_sign = base.join(terms).low() >= 0;
  const Range specials = base.join(terms).non_finite_part();
  call.give((one_sign ? sums : sums.hull()).join(base).join(specials));
  if (specials.plus_inf && specials.minus_inf) {
    call.hazard(
        {.kind = Hazard::Kind::Inherited, .region = specials, .yields = Range::point(kNaN)});
  }
}

void reduce_into(Call& call, Arg source, std::string_view how) {
  const Range both = call.in(0).join(call.in(source));
  if (how == "sum" || how == "add") {
    accumulate(call, call.in(source), call.type(2).count());
    call.result().range |= call.in(source).rounded(call.dtype());
    return;
  }
  if (how.empty() || how == "amax" || how == "amin") {
    call.give(both);
  } else if (how == "mean") {
    const Range means = both.hull().widened(slack(call) * most(call.type(2).count()));
    call.give((is_integral(call.dtype()) ? with_zero(means) : means).join(both));
  } else {
    const double factors = most(call.type(2).count()) + 1;
    const Range sizes = up_to(std::pow(std::max(both.magnitude(), 1.0), factors));
    const Range products = both.low() >= 0 ? sizes : sizes.join(sizes.negated());
    call.give(both.magnitude() > 1 ? products.widened(std::min(0.5, factors * slack(call)))
                                   : products);
    hold(call, products);
  }
  if (both.is_finite() || how.empty()) return;
  if (both.has_inf() && how != "amax" && how != "amin") {
    call.hazard({.kind = Hazard::Kind::Inherited, .region = both, .yields = Range::non_finite()});
  }
  call.result().range.nan |= both.nan;
  if (both.nan || (how != "amax" && how != "amin")) call.inherit_in_backward();
}

void put(Call& call, Arg values) {
  if (!call.may_be_on("accumulate")) return replaces(values)(call);
  accumulate(call, call.in(values), kUnknownSize);
  call.result().range |= call.in(values).rounded(call.dtype());
}

void index_add(Call& call) {
  const Range& source = call.in(3);
  const Range alpha = call.in_or("alpha", 1);
  Range specials = source.non_finite_part();
  if (alpha.low() <= 0 && !specials.empty()) specials = Range::non_finite();
  accumulate(call, times(source, alpha).join(specials), call.type(2).count());
}

void histogram(Call& call) {
  const Range weights = call.in_or("weights", 1);
  call.give(partial_sum_of(weights, call.type(0).count(), call));
  // Equal elements get the bins [x - 1, x + 1], whose ends must fit the dtype.
  if (call.node().is_any_of("histc") && !call.saturates()) {
    call.require(0, Range::symmetric(next_below(call.dtype(), limits(call.dtype()).highest)));
  }
}

}  // namespace

OpFamily scatters() {
  return {
      OpSpec("index_put _index_put_impl _unsafe_index_put", [](Call& call) { put(call, 2); })
          .exact()
          .on_host({1}),
      OpSpec("put", [](Call& call) { put(call, 2); }).exact(),
      OpSpec("index_fill index_copy", replaces(3)).movement(),
      OpSpec("masked_scatter", replaces(2)).movement(),
      OpSpec("slice_scatter select_scatter diagonal_scatter as_strided_scatter fill_diagonal",
             replaces(1))
          .movement(),
      OpSpec("scatter scatter_reduce index_reduce",
             [](Call& call) { reduce_into(call, 3, call.text("reduce")); })
          .exact(),
      OpSpec("scatter_add", [](Call& call) { accumulate(call, call.in(3), call.type(2).count()); })
          .exact(),
      OpSpec("index_add", index_add).exact(),
      OpSpec("col2im sum_to_size",
             [](Call& call) { call.give(partial_sum_of(call.in(0), call.type(0).count(), call)); }),
      OpSpec("bincount histc", histogram).no_gradient(),
  };
}

}  // namespace torchvet::ops

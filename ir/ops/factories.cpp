// New tensors whose elements come from Python numbers, and tensors of indices.

#include "ir/ops/bounds.h"
#include "ir/ops/families.h"

#include <cmath>

namespace torchvet::ops {
namespace {

Transfer constant(double value) {
  return [value](Call& call) { call.give(Range::point(value)); };
}

Transfer filled_with(Arg value) {
  return [value](Call& call) { call.give(call.in(value)); };
}

/// Never read before it is written, so it adds nothing to what is written into it.
void uninitialised(Call& call) { call.give({}); }

void spaced(Call& call) {
  const Range ends = call.in_or("start", 0).join(call.has("end") ? call.in("end") : call.in(0));
  call.give(ends.hull().widened(slack(call)));
}

void logspace(Call& call) {
  const Range exponents = call.in("start").join(call.in("end"));
  const double base = call.in_or("base", 10).high();
  const auto [low, high] =
      std::minmax({std::pow(base, exponents.low()), std::pow(base, exponents.high())});
  const Range powers = Range::between(low, high).widened(0.05);
  call.give(base > 0 ? powers : Range::anything(call.dtype()));
}

void hamming(Call& call) {
  const Range wave = times(call.in_or("beta", 0.46), Range::symmetric(1));
  const Range window = plus(call.in_or("alpha", 0.54), wave);
  const Range error = Range::symmetric(window.magnitude() * slack(call));
  call.give(plus(window, error).join(Range::point(1)));  // A window of one element is 1.
}

void identity(Call& call) {
  Abstract& result = call.give(Range::finite(DType::Bool));
  if (!call.has("m") || call.operand("m") == call.operand("n")) {
    result.eigenvalue_floor = 1;
    result.rows.push_back({kLastDim, Range::point(1), 1});
  }
}

void one_hot(Call& call) {
  call.give(Range::finite(DType::Bool)).rows.push_back({kLastDim, Range::point(1), 1});
}

void position(Call& call) { call.give_all(up_to(std::max(0.0, most(call.type(0).count()) - 1))); }

}  // namespace

OpFamily factories() {
  return {
      OpSpec("zeros _efficientzerotensor", constant(0)),
      OpSpec("ones", constant(1)),
      OpSpec("zeros_like new_zeros zero", constant(0)).shape_only({0}),
      OpSpec("ones_like new_ones", constant(1)).shape_only({0}),
      OpSpec("full", filled_with(1)).movement(),
      OpSpec("full_like fill", filled_with(1)).movement().shape_only({0}),
      OpSpec("new_full", filled_with(2)).movement().shape_only({0}),
      OpSpec("scalar_tensor tensor as_tensor prim::NumToTensor", filled_with(0)).movement(),
      OpSpec("empty empty_strided empty_permuted", uninitialised).random(),
      OpSpec("empty_like new_empty new_empty_strided", uninitialised).shape_only({0}).random(),
      OpSpec("arange range linspace", spaced),
      OpSpec("logspace", logspace),
      OpSpec("eye", identity),
      OpSpec("one_hot", one_hot).no_gradient(),
      OpSpec("hamming_window", hamming),
      OpSpec("hann_window bartlett_window blackman_window kaiser_window",
             [](Call& call) { call.give(Range::between(-1e-2, 1.01)); }),
      OpSpec("fft_fftfreq fft_rfftfreq",
             [](Call& call) {
               call.give(Range::symmetric(1 / call.in_or("d", 1).least_magnitude()).finite_part());
             }),
      OpSpec("tril_indices triu_indices",
             [](Call& call) { call.give(up_to(call.in(0).join(call.in(1)).high())); }),
      OpSpec("argmax argmin argsort nonzero nonzero_numpy argwhere", position)
          .exact()
          .no_gradient(),
      OpSpec("nonzero_static",
             [](Call& call) {
               call.give(up_to(most(call.type(0).count())).join(call.in("fill_value")));
             })
          .exact()
          .no_gradient(),
      OpSpec("searchsorted bucketize count_nonzero",
             [](Call& call) {
               const int searched = call.node().is_any_of("bucketize") ? 1 : 0;
               call.give(up_to(most(call.type(searched).count())));
             })
          .exact()
          .no_gradient(),
  };
}

}  // namespace torchvet::ops

// Comparisons, boolean and bitwise operators, and selection by a condition.

#include <cmath>

#include "ir/ops/bounds.h"
#include "ir/ops/families.h"
#include "ir/ops/pointwise.h"

namespace torchvet::ops {
namespace {

Range either_truth() { return Range::finite(DType::Bool); }

OpSpec predicate(std::string_view names, Formula value) {
  Pointwise function{.value = value, .accuracy = Accuracy::Exact, .linear = true};
  return OpSpec(names,
                [function = std::move(function)](Call& call) {
                  apply(function, call);
                  call.give(call.result().range.meet(either_truth()));
                })
      .elementwise()
      .no_gradient();
}

bool is_number(const Call& call, Arg arg) {
  return call.operand(arg).number() || call.type(arg).is_numeric();
}

/// Equality is not monotone, so corners say nothing about it.
OpSpec equality(std::string_view names, bool if_equal) {
  return OpSpec(names,
                [if_equal](Call& call) {
                  if (!is_number(call, 0) || !is_number(call, 1)) {  // Strings, devices, lists.
                    call.give(either_truth());
                    return;
                  }
                  const auto seen_by = [&](int own, int other) {
                    const DType dtype = call.type(other).dtype;
                    return is_integral(dtype) ? call.in(own)
                                              : call.in(own).join(call.in(own).rounded(dtype));
                  };
                  const Range a = seen_by(0, 1);
                  const Range b = seen_by(1, 0);
                  Range common = a.meet(b);
                  common.nan = false;
                  Range result;
                  if (!common.empty()) result |= Range::point(if_equal ? 1 : 0);
                  if (!a.is_point() || a != b) result |= Range::point(if_equal ? 0 : 1);
                  call.give(result);
                })
      .elementwise()
      .no_gradient();
}

/// Acts as `on_bools` for booleans. On integers it keeps non-negative ones below a power of two.
OpSpec bitwise(std::string_view names, Formula on_bools) {
  return OpSpec(names,
                [logical = predicate(names, on_bools).transfer](Call& call) {
                  const Range both = call.in(0).join(call.in(1));
                  const bool maybe_bools = call.dtype() == DType::Unknown && both.magnitude() <= 1;
                  if (call.dtype() == DType::Bool || maybe_bools) {
                    logical(call);
                  } else if (both.low() >= 0 && call.has(1)) {
                    call.give(up_to(std::exp2(std::ceil(std::log2(both.high() + 1))) - 1));
                  } else {
                    call.give(Range::finite(call.dtype()));
                  }
                })
      .elementwise()
      .no_gradient();
}

Transfer selection(int condition, int if_true, int if_false) {
  return [=](Call& call) {
    if (!call.has(1)) return;  // `where(condition)` gives indices.
    Range result;
    if (call.may_be_on(condition)) result |= call.in(if_true);
    if (call.may_be_off(condition)) result |= call.in(if_false);
    call.give(result);
  };
}

void nan_to_num(Call& call) {
  const Range& x = call.in(0);
  Range result = x.finite_part();
  if (x.nan) result |= call.in_or(1, 0);
  if (x.plus_inf) result |= call.in_or(2, limits(call.dtype()).highest);
  if (x.minus_inf) result |= call.in_or(3, limits(call.dtype()).lowest);
  call.give(result);
}

}  // namespace

OpFamily logic() {
  const auto everywhere = [](const Call&) { return Range::anything(DType::Float64); };
  const auto both = [](double x, double y) { return x != 0 && y != 0; };
  const auto either = [](double x, double y) { return x != 0 || y != 0; };
  const auto one = [](double x, double y) { return (x != 0) != (y != 0); };
  const auto negation = [](double x) { return x == 0; };
  return {
      equality("eq", true),
      equality("ne not_equal", false),
      predicate("lt less", [](double x, double y) { return x < y; }),
      predicate("le less_equal", [](double x, double y) { return x <= y; }),
      predicate("gt greater", [](double x, double y) { return x > y; }),
      predicate("ge greater_equal", [](double x, double y) { return x >= y; }),
      predicate("isnan", [](double x) { return std::isnan(x); }),
      predicate("isinf", [](double x) { return std::isinf(x); }),
      predicate("isfinite", [](double x) { return std::isfinite(x); }),
      predicate("isposinf", [](double x) { return x == kInf; }),
      predicate("isneginf", [](double x) { return x == -kInf; }),
      predicate("logical_and", both),
      predicate("logical_or", either),
      predicate("logical_xor", one),
      predicate("logical_not __not__", negation),
      bitwise("bitwise_and __and__ __iand__", both),
      bitwise("bitwise_or __or__ __ior__", either),
      bitwise("bitwise_xor __xor__ __ixor__", one),
      bitwise("bitwise_not", negation),
      OpSpec("bitwise_left_shift bitwise_right_shift __lshift__ __rshift__ gcd lcm",
             [](Call& call) { call.give(Range::finite(call.dtype())); })
          .no_gradient(),
      OpSpec("isclose allclose equal isin isreal signbit",
             [](Call& call) { call.give(either_truth()); })
          .exact()
          .no_gradient(),
      OpSpec("where", selection(0, 1, 2)).elementwise().selects(everywhere),
      OpSpec("masked_fill", selection(1, 2, 0)).elementwise().selects(everywhere),
      // Backward multiplies by isfinite(x), so it does not drop a NaN.
      OpSpec("nan_to_num", nan_to_num).elementwise(),
  };
}

}  // namespace torchvet::ops

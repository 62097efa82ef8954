#include "passes/range/conditions.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>

#include "ir/op_table.h"

namespace torchvet {
namespace {

constexpr int kDeepestCondition = 6;
constexpr size_t kMostCases = 4;

Range truth_value(bool truth) { return Range::point(truth ? 1 : 0); }

/// No constraint at all: one case that narrows nothing.
Cases unconstrained() { return Cases(1); }

Cases both(const Cases& left, const Cases& right) {
  if (left.size() * right.size() > kMostCases) return left;
  Cases product;
  for (const Case& a : left) {
    for (const Case& b : right) product.emplace_back(a).append(b);
  }
  return product;
}

Cases either(Cases left, const Cases& right) {
  left.append(right);
  return left.size() > kMostCases ? unconstrained() : left;
}

/// Works back from what a value is known to be to what its operands must then be.
class Constraint {
 public:
  explicit Constraint(const Facts& facts) : facts_(facts) {}

  Cases on(const Operand& operand, const Range& allowed, int depth) const {
    const Range known = facts_.range(operand);
    const Range left = known.meet(allowed);
    if (left.empty()) return known.empty() ? unconstrained() : Cases{};
    Value* value = operand.value();
    if (value == nullptr || left == known) return unconstrained();
    Cases own{Case{{value, left}}};
    if (depth == kDeepestCondition || value->producer == nullptr) return own;
    return both(own, through(*value->producer, left, depth + 1));
  }

 private:
  Cases through(const Node& node, const Range& result, int depth) const {
    const Operand& x = node.operand(0);
    if (node.spec == nullptr || node.results.size() != 1) return unconstrained();
    if (node.is_any_of("abs absolute")) return on(x, result.join(result.negated()), depth);
    if (node.is_any_of("neg negative")) return on(x, result.negated(), depth);
    if (node.is_any_of("add") && is_unscaled(node)) return through_sum(node, result, depth);
    if (node.is_any_of("square pow mul") && root_of_square({node.results[0]}, facts_) != nullptr) {
      // An infinite square may be an overflow.
      const double least =
          std::clamp(result.low(), 0.0, limits(node.results[0]->type.dtype).highest);
      const Range roots = Range::between(std::sqrt(least) * 0.7, kInf);
      return on(x, roots.join(roots.negated()).join(Range::non_finite()), depth);
    }
    if (node.is_any_of("to type_as clone detach contiguous alias item Bool Float is_nonzero")) {
      const bool keeps =
          x.value() != nullptr && x.value()->type.dtype == node.results[0]->type.dtype;
      const bool is_mask = Range::finite(DType::Bool).includes(facts_.range(x));
      if (keeps || is_mask || node.is_any_of("item Float")) return on(x, result, depth);
    }
    if (result == truth_value(true) || result == truth_value(false)) {
      return through_test(node, !result.zero, depth);
    }
    return unconstrained();
  }

  /// If two terms that are not negative add up to `s`, both are at most `s` and one is half of it.
  Cases through_sum(const Node& node, const Range& sum, int depth) const {
    const Operand& x = node.operand(0);
    const Operand& y = node.operand(1);
    if (facts_.range(x).low() < 0 || facts_.range(y).low() < 0) return unconstrained();
    const Range specials = sum.is_finite() ? Range{} : Range::non_finite();
    // A term of a wider dtype, such as a Python number, may have been rounded down.
    const DType dtype = node.results[0]->type.dtype;
    const bool is_wider = dtype_of(x) != dtype || dtype_of(y) != dtype;
    const double most = is_wider ? next_above(dtype, sum.high()) : sum.high();
    const Range small = Range::between(0, sum.is_finite() ? most : kInf).join(specials);
    const Range large = Range::between(sum.low() * 0.49, kInf).join(specials);
    Cases bounded = both(on(x, small, depth), on(y, small, depth));
    if (sum.low() <= 0 || !sum.has_finite()) return bounded;
    return both(either(on(x, large, depth), on(y, large, depth)), bounded);
  }

  Cases through_test(const Node& node, bool truth, int depth) const {
    const Operand& x = node.operand(0);
    const Operand& y = node.operand(1);
    const Range anything = Range::anything(DType::Float64);
    const auto is = [&](const Operand& operand, bool wanted) {
      return on(operand, wanted ? anything.without_zero() : Range::point(0), depth);
    };
    const bool on_bools =
        Range::finite(DType::Bool).includes(facts_.range(x).join(facts_.range(y)));
    if (node.is_any_of("logical_not __not__") || (on_bools && node.is_any_of("bitwise_not"))) {
      return is(x, !truth);
    }
    const bool conjunction =
        node.is_any_of("logical_and") || (on_bools && node.is_any_of("bitwise_and __and__ mul"));
    if (conjunction || node.is_any_of("logical_or") ||
        (on_bools && node.is_any_of("bitwise_or __or__"))) {
      const Cases left = is(x, truth);
      const Cases right = is(y, truth);
      return conjunction == truth ? both(left, right) : either(left, right);
    }
    const bool aligned = node.operand("dim").is_none() || node.operand("keepdim").number() == 1;
    if (node.is_any_of(truth ? "all" : "any") && aligned) return is(x, truth);
    if (node.is_any_of("Bool is_nonzero to") && node.results[0]->type.dtype == DType::Bool) {
      return is(x, truth);
    }
    const Range infinities = Range::point(kInf).join(Range::point(-kInf));
    const Range finite = anything.finite_part();
    if (node.is_any_of("isfinite")) return on(x, truth ? finite : Range::non_finite(), depth);
    if (node.is_any_of("isnan"))
      return on(x, truth ? Range::point(kNaN) : finite.join(infinities), depth);
    if (node.is_any_of("isinf"))
      return on(x, truth ? infinities : finite.join(Range::point(kNaN)), depth);
    if (node.is_any_of("eq ne not_equal")) return equal(x, y, node.is_any_of("eq") == truth, depth);
    if (node.is_any_of("lt less")) return ordered(x, y, truth, true, depth);
    if (node.is_any_of("gt greater")) return ordered(y, x, truth, true, depth);
    if (node.is_any_of("le less_equal")) return ordered(x, y, truth, false, depth);
    if (node.is_any_of("ge greater_equal")) return ordered(y, x, truth, false, depth);
    return unconstrained();
  }

  static DType dtype_of(const Operand& operand) {
    return operand.value() == nullptr ? DType::Float64 : operand.value()->type.dtype;
  }

  /// `bound` as a comparison with `tested` sees it: a Python number takes the tensor's dtype.
  Range seen_by(const Operand& tested, const Operand& bound) const {
    const Range range = facts_.range(bound);
    const auto is_single = [](const Operand& x) {
      return x.value() == nullptr || x.value()->type.has_no_dimensions();
    };
    const bool is_tensor = bound.value() != nullptr && bound.value()->type.is_tensor();
    const bool is_number = is_single(bound) && !(is_tensor && is_single(tested));
    return is_number && !is_integral(dtype_of(tested)) ? range.rounded(dtype_of(tested)) : range;
  }

  Cases equal(const Operand& x, const Operand& y, bool truth, int depth) const {
    const Range other = seen_by(x, y);
    if (truth) return on(x, other, depth);
    const bool is_infinity = other == Range::point(kInf) || other == Range::point(-kInf);
    if (!other.is_point() && !is_infinity) return unconstrained();
    const double at = is_infinity ? (other.plus_inf ? kInf : -kInf) : other.low();
    Range rest = Range::point(kNaN);
    if (at > -kInf) rest |= Range::between(-kInf, next_below(dtype_of(x), at));
    if (at < kInf) rest |= Range::between(next_above(dtype_of(x), at), kInf);
    return on(x, rest, depth);
  }

  /// `low < high` (or `<=`) has this truth. Where it is false, either side may be NaN.
  Cases ordered(const Operand& low, const Operand& high, bool truth, bool strict, int depth) const {
    const Operand& smaller = truth ? low : high;
    const Operand& larger = truth ? high : low;
    strict = strict == truth;
    const auto side = [&](const Operand& tested, const Operand& bound, bool is_below) {
      const Range limit = is_below ? seen_by(tested, bound) : seen_by(tested, bound).negated();
      if ((limit.nan && !truth) || facts_.range(tested).is_point()) return unconstrained();
      double top = limit.plus_inf ? kInf : limit.high();
      if (strict) top = next_below(dtype_of(tested), top);
      Range allowed = Range::between(-kInf, top);
      allowed.nan = !truth;
      return on(tested, is_below ? allowed : allowed.negated(), depth);
    };
    return both(side(smaller, larger, true), side(larger, smaller, false));
  }

  const Facts& facts_;
};

/// Nothing if the case does not narrow the operand. `budget` bounds the nodes looked at.
std::optional<Range> narrowed_range(const Operand& operand, const Case& narrowed,
                                    const Facts& facts, int& budget) {
  const Value* value = operand.value();
  if (value == nullptr || facts[*value].range.is_point() || --budget < 0) return std::nullopt;
  Range range = facts[*value].range;
  for (const auto& [subject, allowed] : narrowed) {
    if (same_value(operand, {subject})) range = range.meet(allowed);
  }
  const Node* node = value->producer;
  const bool aligned =
      node != nullptr && node->spec != nullptr &&
      (node->spec->form == Form::Elementwise ||
       node->is_any_of("to type_as clone detach contiguous alias expand expand_as item"));
  if (aligned && !range.is_point()) {
    Operands operands;
    for (unsigned i = 0; i < node->arguments.size(); ++i) {
      const auto inner = narrowed_range(node->operand(i), narrowed, facts, budget);
      if (!inner) continue;
      if (operands.empty()) operands = facts.operands_of(*node);
      operands[i] = {.range = *inner};
    }
    if (!operands.empty()) range = range.meet(evaluate(*node, operands).results[0].range);
  }
  return range == facts[*value].range ? std::nullopt : std::optional(range);
}

}  // namespace

Cases cases_where(Value& condition, bool truth, const Facts& facts) {
  const Range wanted = truth ? Range::anything(DType::Float64).without_zero() : Range::point(0);
  return Constraint(facts).on({&condition}, wanted, 0);
}

Abstract in_case(const Operand& operand, const Case& narrowed, const Facts& facts) {
  Abstract result = facts.of(operand);
  int budget = 24;
  if (const auto range = narrowed_range(operand, narrowed, facts, budget)) {
    result.range = *range;
    result.rows.clear();
  }
  return result;
}

}  // namespace torchvet

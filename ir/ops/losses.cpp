// PyTorch's built-in losses.

#include <cmath>

#include "ir/ops/bounds.h"
#include "ir/ops/families.h"

namespace torchvet::ops {
namespace {

constexpr double kMean = 1;
constexpr double kSum = 2;

bool reduces_by(const Call& call, double how) {
  return call.in_or("reduction", kMean).contains(how);
}

/// Applies the loss's `reduction` to `count` terms.
void give_reduced(Call& call, const Range& terms, int64_t count) {
  const Range wide = with_zero(terms).hull().widened(slack(call));
  Range result = wide;
  hold(call, wide);
  if (reduces_by(call, kSum)) result |= sum_of(wide, count, call);
  if (reduces_by(call, kMean)) {
    result |= mean_of(wide, count, call);
    refuse_empty_mean(call, count);
  }
  call.give(result);
}

void give_reduced(Call& call, const Range& terms) {
  int64_t count = call.type(0).count();
  const int64_t targets = call.type(1).count();
  if (count > 0 && targets > 0 && call.type(0).shape != call.type(1).shape) {
    count = multiply_sizes(count, targets);  // They broadcast.
  }
  give_reduced(call, terms, targets == 0 ? 0 : count);
}

Range gap(const Call& call) { return minus(call.in(0), call.in(1)); }

/// For a loss that is never negative and grows no faster than its operands.
void hinge(Call& call) {
  double reach = 1;
  for (unsigned i = 0; i < call.node().arguments.size(); ++i) reach += call.in(i).magnitude();
  const double classes = std::max(most(call.type(0).count()), 1.0);
  const Range terms = up_to(4 * reach * reach * reach * classes);
  give_reduced(call, call.in("weight").low() < 0 ? terms.join(terms.negated()) : terms);
}

/// `losses` bounds minus the log-probability of a class.
void give_class_loss(Call& call, const Range& losses) {
  const Range weights = call.in_or("weight", 1);
  const bool by_index = is_integral(call.type(1).dtype) || call.type(1).dtype == DType::Unknown;
  const bool smooths = call.may_be_on("label_smoothing");
  const int64_t classes =
      call.type(0).size(call.type(0).shape && call.type(0).shape->size() == 1 ? 0 : 1);
  Range terms = times(losses, weights.join(Range::point(1)));
  if (!by_index) terms = dot(terms, with_zero(call.in(1)).join(Range::point(1)), classes, call);
  if (smooths) terms = partial_sum_of(terms, classes, call);
  // A weighted mean divides by the weights, which can be small or cancel.
  const bool divides = by_index && reduces_by(call, kMean);
  if (divides && call.has("weight") && (smooths || weights.low() < 0))
    terms = Range::finite(call.dtype());
  // Among the denormals, rounding can double a weighted term.
  if (divides && weights.without_zero().least_magnitude() < std::sqrt(limits(call.dtype()).tiniest))
    terms |= times(terms, 2);
  give_reduced(call, terms, call.type(1).count());
  if (reduces_by(call, kMean)) {  // Both sums are made before they are divided.
    hold(call, sum_of(terms.join(weights), call.type(1).count(), call));
  }

  const Range ignored = call.in(1).meet(call.in_or("ignore_index", -100));
  if (divides && (!ignored.empty() || weights.hull().zero)) {
    const Hazard no_labels{.kind = Hazard::Kind::Undefined,
                           .operand = 1,
                           .region = ignored,
                           .yields = weights.low() < 0 ? Range::non_finite() : Range::point(kNaN),
                           .cause = "get only labels that it ignores",
                           .excuse = Hazard::Excuse::UnlessDeclared};
    call.hazard(no_labels);
    if (call.has("weight") || smooths) {
      Hazard backward = no_labels;
      backward.operand = 0;
      call.gradient_hazard(backward);
    }
  }

  Range specials = call.in(0).join(call.in(1)).join(weights).non_finite_part();
  if (specials.empty()) return;
  for (size_t i = 0; i < call.result_count(); ++i) call.result(i).range.nan |= specials.nan;
  // A valid label never names a class that a mask has ruled out.
  const bool only_masked = by_index && !smooths && !specials.plus_inf;
  const auto excuse = only_masked ? Hazard::Excuse::Always : Hazard::Excuse::None;
  call.inherit_in_backward(excuse);
  if (!specials.has_inf()) return;
  call.hazard({.kind = Hazard::Kind::Inherited,
               .region = specials,
               .yields = Range::non_finite(),
               .excuse = excuse});
}

void cross_entropy(Call& call) {
  const Range& logits = call.in(0);
  const double span = logits.has_finite() ? logits.high() - logits.low() : 0;
  give_class_loss(call, up_to(span + std::log(std::max(most(call.type(0).count()), 2.0))));
}

void binary_cross_entropy(Call& call) {
  call.require(0, Range::between(0, 1));
  call.require(1, Range::between(0, 1));
  give_reduced(call, times(up_to(100), call.in_or("weight", 1)));  // Its logarithms stop at -100.
  if (limits(call.dtype()).highest < 1e12) {  // Backward divides by max(p * (1 - p), 1e-12).
    gradient_pole(call, 0, call.in(0).meet(up_to(2e-5).join(Range::point(1))));
  }
  gradient_pole(call, 1, call.in(0).zero || call.in(0).contains(1) ? call.in(1) : Range{});
}

void binary_cross_entropy_with_logits(Call& call) {
  const Range& target = call.in(1);
  const Range boost = call.in_or("pos_weight", 1);
  const double reach =
      (call.in(0).magnitude() + 1) * (2 + target.magnitude()) * (2 + boost.magnitude());
  const bool proper = Range::between(0, 1).includes(target) && boost.low() >= 0;
  Range terms = up_to(reach);
  terms |= proper ? up_to(reach * slack(call)).negated() : terms.negated();
  hold(call, terms);
  give_reduced(call, times(terms, call.in_or("weight", 1)));
}

void kl_divergence(Call& call) {
  const Range& target = call.in(1);
  if (call.may_be_on("log_target")) {
    const Range terms = times(up_to(std::exp(target.high())), gap(call).negated());
    give_reduced(call, terms);
    hold(call, gap(call));
    // The exponential is multiplied by the gap, so leave room for that.
    const double largest = std::log(limits(call.dtype()).highest) / (call.saturates() ? 2 : 1);
    if (target.high() < largest) return;
    call.hazard({.kind = Hazard::Kind::Overflow,
                 .operand = 1,
                 .region = Range::between(largest, target.high()),
                 .yields = Range::non_finite()});
    call.inherit_in_backward();
    return;
  }
  const Range entropy = Range::between(-1, 0).join(times(target, std::log1p(target.magnitude())));
  give_reduced(call, minus(entropy, times(target, call.in(0))));
  const Range negative{.negative = target.negative};
  if (!negative.empty())
    call.hazard({.operand = 1, .region = negative, .yields = Range::point(kNaN)});
  gradient_pole(call, 1, target.meet(Range::between(-kInf, 0)));
}

void poisson(Call& call) {
  const Range& x = call.in(0);
  const Range& target = call.in(1);
  const bool of_logs = call.may_be_on("log_input");
  const Limits& held = limits(call.dtype());
  const double rate = of_logs ? std::min(std::exp(x.high()), held.highest) : x.magnitude();
  const double log_rate = of_logs ? x.magnitude() : -std::log(held.tiniest);
  double reach = rate + target.magnitude() * log_rate;
  if (call.may_be_on("full")) {  // Stirling's term is masked after its logarithm is taken.
    reach += (target.magnitude() + 1) * (std::log1p(target.magnitude()) + 7);
    gradient_pole(call, 1, target.meet(Range::between(-kInf, 1 / held.highest)));
  }
  give_reduced(call, up_to(reach).join(up_to(reach).negated()));
  const Range bad =
      of_logs ? Range::between(std::log(limits(call.dtype()).highest) - 1, kInf)
              : Range::between(-kInf, limits(call.dtype()).tiniest - call.in("eps").low());
  if (x.meet(bad).empty()) return;
  call.hazard({.kind = of_logs ? Hazard::Kind::Overflow : Hazard::Kind::Domain,
               .region = x.meet(bad),
               .yields = Range::non_finite()});
  gradient_pole(call, 0, x.meet(bad));
  gradient_pole(call, 1, call.in(1));
}

void soft_margin(Call& call) {
  const Range margins = times(call.in(0), call.in(1)).negated();
  give_reduced(call, up_to(margins.magnitude() + 1));
  if (margins.high() < std::log(limits(call.dtype()).highest) - 1) return;
  call.hazard({.kind = Hazard::Kind::Overflow, .region = call.in(0), .yields = Range::point(kInf)});
  gradient_pole(call, 0, call.in(0));
}

void connectionist(Call& call) {
  const Range frames = call.in("input_lengths");
  const Range letters = call.in("target_lengths");
  const Range cost = Range::symmetric(call.in(0).magnitude() + std::log(most(kUnknownSize)));
  give_reduced(call, times(cost, std::max(frames.high(), 1.0)), call.type(0).size(1));
  call.give(Range::anything(call.dtype(1)), 1);  // A table for backward, written only in part.
  // Backward takes exponentials, which are safe for true log-probabilities alone.
  if (call.in(0).high() * frames.high() > std::log(limits(call.dtype()).highest) / 2) {
    gradient_pole(call, 0, call.in(0), "get scores that are not log-probabilities");
  }
  // Equal neighbours need a blank between them.
  const bool keeps_inf = call.may_be_off("zero_infinity") || call.node().is_any_of("_ctc_loss");
  if (keeps_inf && frames.low() < 2 * letters.high() - 1) {
    const std::string_view cause = "get a target that does not fit into its frames";
    call.hazard({.kind = Hazard::Kind::Undefined,
                 .operand = 1,
                 .yields = Range::point(kInf),
                 .cause = cause});
    if (call.may_be_off("zero_infinity")) gradient_pole(call, 0, call.in(0), cause);
  }
}

}  // namespace

OpFamily losses() {
  return {
      OpSpec("mse_loss", [](Call& call) { give_reduced(call, squared(gap(call))); }),
      OpSpec("l1_loss smooth_l1_loss huber_loss",
             [](Call& call) {
               give_reduced(call, times(gap(call).absolute(), call.in_or("delta", 1)));
             }),
      OpSpec("cross_entropy_loss", cross_entropy).exact().risky(),
      OpSpec("nll_loss nll_loss2d nll_loss_nd nll_loss_forward nll_loss2d_forward",
             [](Call& call) { give_class_loss(call, call.in(0).finite_part().negated()); })
          .exact()
          .risky(),
      OpSpec("binary_cross_entropy", binary_cross_entropy).risky(),
      OpSpec("binary_cross_entropy_with_logits", binary_cross_entropy_with_logits),
      OpSpec("kl_div", kl_divergence).risky(),
      OpSpec("poisson_nll_loss", poisson).risky(),
      OpSpec("soft_margin_loss", soft_margin).risky(),
      OpSpec("margin_ranking_loss multi_margin_loss multilabel_margin_loss triplet_margin_loss",
             hinge),
      OpSpec("ctc_loss _ctc_loss", connectionist)
          .risky()
          .on_host({"targets", "input_lengths", "target_lengths"}),
  };
}

}  // namespace torchvet::ops

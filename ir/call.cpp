#include "ir/call.h"

#include <llvm/ADT/STLExtras.h>

#include "ir/op_table.h"

namespace torchvet {
namespace {

void merge(llvm::SmallVectorImpl<Hazard>& hazards, const Hazard& added) {
  for (Hazard& known : hazards) {
    if (known.kind == added.kind && known.operand == added.operand && known.cause == added.cause) {
      known.region |= added.region;
      known.yields |= added.yields;
      return;
    }
  }
  hazards.push_back(added);
}

bool involves_complex(const Node& node) {
  bool found = llvm::any_of(node.results, [](const Value* v) { return is_complex(v->type.dtype); });
  node.for_each_input([&](const Value& input) { found |= is_complex(input.type.dtype); });
  return found || llvm::any_of(node.arguments, [](const Argument& argument) {
           return argument.operand.as<std::complex<double>>() != nullptr;
         });
}

/// Runs `transfer` on the finite values alone; what is not finite may spoil any result.
Outcome evaluate_absorbing(const Node& node, llvm::ArrayRef<Abstract> operands,
                           uint64_t needs_gradient, llvm::function_ref<void(Call&)> transfer) {
  llvm::SmallVector<Abstract, 4> finite(operands.begin(), operands.end());
  Call call(node, finite, needs_gradient);
  bool gets_nan = false;
  std::optional<unsigned> infinite;
  for (unsigned i = 0; i < finite.size(); ++i) {
    Range& range = finite[i].range;
    if (range.is_finite()) continue;
    const OpSpec* spec = node.spec;
    const bool is_setting = node.operand(i).number().has_value();
    if (is_setting) continue;
    if (spec != nullptr && !spec->shape_operands.has(node, i)) {
      gets_nan |= range.nan;
      if (range.plus_inf || (range.minus_inf && !spec->mask_operands.has(node, i))) infinite = i;
    }
    gets_nan |= spec == nullptr && range.nan;
    range = range.has_finite() ? range.finite_part() : Range::point(1);
  }
  transfer(call);
  if (infinite) {
    call.hazard({.kind = Hazard::Kind::Inherited,
                 .operand = *infinite,
                 .region = operands[*infinite].range.non_finite_part(),
                 .yields = Range::non_finite()});
  }
  if (gets_nan && node.spec != nullptr && is_integral(call.dtype())) {  // No integer stands for it.
    call.hazard({.kind = Hazard::Kind::Inherited, .region = Range::point(kNaN)});
  }
  if (gets_nan || infinite) call.inherit_in_backward();
  Outcome outcome = std::move(call).finish();
  for (size_t i = 0; i < node.results.size(); ++i) {
    Range& range = outcome.results[i].range;
    range.nan |= gets_nan && !is_integral(node.results[i]->type.dtype);
    range.zero |= infinite.has_value();  // As from 1 / inf or exp(-inf).
  }
  return outcome;
}

void give_any_finite(Call& call) {
  const OpSpec* spec = call.node().spec;
  const bool is_magnitude = spec != nullptr && spec->is_magnitude;
  for (size_t i = 0; i < call.result_count(); ++i) {
    const Range any = Range::finite(call.dtype(i));
    call.give(is_magnitude ? any.absolute() : any, i).opaque = spec == nullptr || spec->is_risky;
  }
}

}  // namespace

void Outcome::include(const Outcome& other) {
  results.resize(other.results.size());
  for (size_t i = 0; i < results.size(); ++i) results[i] = results[i].join(other.results[i]);
  for (const Hazard& hazard : other.hazards) merge(hazards, hazard);
  for (const Hazard& hazard : other.gradient_hazards) merge(gradient_hazards, hazard);
}

Call::Call(const Node& node, llvm::ArrayRef<Abstract> operands, uint64_t needs_gradient)
    : node_(node), operands_(operands), needs_gradient_(needs_gradient) {
  for (const Value* result : node.results) {
    const DType dtype = result->type.dtype;
    const Limits& held = limits(dtype);
    const Interval positive{held.tiniest, held.highest};
    const Interval negative =
        is_integral(dtype) ? Interval{} : Interval{held.lowest, -held.tiniest};
    outcome_.results.push_back({.range = {negative, positive, true}});
  }
}

unsigned Call::index(Arg arg) const {
  if (arg.name == nullptr) return arg.position;
  return node_.index_of(arg.name).value_or(node_.arguments.size());
}

const Abstract& Call::abstract(Arg arg) const {
  static const Abstract none;
  const unsigned position = index(arg);
  return position < operands_.size() ? operands_[position] : none;
}

std::string_view Call::text(Arg arg) const {
  const auto* string = operand(arg).as<std::string>();
  return string == nullptr ? std::string_view() : *string;
}

const Type& Call::type(Arg arg) const {
  static const Type unknown;
  const Value* value = operand(arg).value();
  return value == nullptr ? unknown : value->type;
}

bool Call::needs_gradient(Arg arg) const {
  const unsigned position = index(arg);
  return position < 64 && (needs_gradient_ >> position & 1) != 0;
}

DType Call::dtype(size_t result) const {
  return result < node_.results.size() ? node_.results[result]->type.dtype : DType::Unknown;
}

Abstract& Call::result(size_t index) {
  return index < result_count() ? outcome_.results[index] : unused_result_;
}

Abstract& Call::give(const Range& range, size_t result) {
  const DType to = dtype(result);
  Range held = range;
  if (saturates(result) && range.magnitude() > limits(to).highest) {
    const double largest = limits(to).highest;
    held = range.meet(Range::symmetric(largest).join(Range::non_finite()));
    if (range.high() > largest) held |= Range::point(largest);
    if (range.low() < -largest) held |= Range::point(-largest);
  }
  if (range.magnitude() > limits(to).highest) {
    const Range overflow = held.finite_part().rounded(to).non_finite_part();
    if (!overflow.empty()) hazard({.kind = Hazard::Kind::Overflow, .yields = overflow});
  }
  return this->result(result) = {.range = held.rounded(to)};
}

void Call::give_all(const Range& range) {
  for (size_t i = 0; i < result_count(); ++i) give(range, i);
}

void Call::hazard(const Hazard& hazard) {
  merge(outcome_.hazards, hazard);
  born_ |= hazard.yields;
}

void Call::gradient_hazard(const Hazard& hazard) {
  if (needs_gradient(hazard.operand)) merge(outcome_.gradient_hazards, hazard);
}

void Call::require(Arg arg, const Range& allowed) {
  const Range& given = in(arg);
  if (allowed.includes(given.finite_part())) return;
  const DType dtype = type(arg).is_numeric() ? type(arg).dtype : DType::Float64;
  Range outside = Range::between(given.low(), next_below(dtype, allowed.low()));
  outside |= Range::between(next_above(dtype, allowed.high()), given.high());
  outside = outside.meet(given);
  if (!outside.empty()) hazard({.operand = index(arg), .region = outside});
}

void Call::inherit_in_backward(Hazard::Excuse excuse) {
  for (unsigned i = 0; i < operands_.size(); ++i) {
    gradient_hazard({.kind = Hazard::Kind::Inherited,
                     .operand = i,
                     .region = in(i).join(Range::non_finite()),
                     .yields = Range::non_finite(),
                     .excuse = excuse});
  }
}

Outcome Call::finish() && {
  for (size_t i = 0; i < result_count(); ++i) {
    if (!is_integral(dtype(i))) outcome_.results[i].range |= born_;
  }
  return std::move(outcome_);
}

Outcome evaluate(const Node& node, llvm::ArrayRef<Abstract> operands, uint64_t needs_gradient) {
  const OpSpec* spec = node.spec;
  Outcome outcome;
  const bool absorbs = spec == nullptr || !spec->sees_non_finite;
  if (spec == nullptr || (spec->form != Form::Movement && involves_complex(node))) {
    outcome = evaluate_absorbing(node, operands, needs_gradient, give_any_finite);
  } else if (absorbs) {
    outcome = evaluate_absorbing(node, operands, needs_gradient, spec->transfer);
  } else {
    Call call(node, operands, needs_gradient);
    spec->transfer(call);
    outcome = std::move(call).finish();
  }

  bool opaque = false;
  bool deliberate_inf = false;
  for (unsigned i = 0; i < operands.size(); ++i) {
    if (!operands[i].opaque && !operands[i].deliberate_inf) continue;
    if (spec != nullptr && spec->shape_operands.has(node, i)) continue;
    // An unknown size says nothing about the elements that are moved or made.
    const bool is_size = node.operand(i).as<Operand::List>() != nullptr || i > 0;
    bool holds_tensor = false;
    node.operand(i).for_each_value([&](const Value& v) { holds_tensor |= v.type.is_tensor(); });
    const bool computes = spec != nullptr && spec->form == Form::Elementwise;
    opaque |= operands[i].opaque && (holds_tensor || computes || !is_size);
    deliberate_inf |= operands[i].deliberate_inf;
  }
  // Once an infinity has done harm, what follows is this operator's doing and no longer a mask.
  deliberate_inf &= llvm::none_of(
      outcome.hazards, [](const Hazard& hazard) { return hazard.kind == Hazard::Kind::Inherited; });
  for (Abstract& result : outcome.results) {
    result.opaque |= opaque;
    result.deliberate_inf = deliberate_inf && result.range.has_inf();
  }
  return outcome;
}

}  // namespace torchvet

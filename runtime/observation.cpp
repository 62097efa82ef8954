#include "runtime/observation.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <ranges>

#include "ir/text.h"
#include "passes/dataflow.h"

namespace torchvet {
namespace {

const char* spell(const Summary& summary) { return summary.nan ? "NaN" : "infinite"; }

}  // namespace

Observation::Observation(const Run& run, const Instrumented& probes, PassManager& passes)
    : run_(run), probes_(probes), passes_(passes), spoiling_(passes.graph().value_count()) {
  const Graph& graph = passes.graph();
  const auto check = [&](const Operand& operand, const std::string& name) {
    operand.for_each_value([&](const Value& value) {
      const Summary seen = of(value).seen;
      if (seen.is_finite() || (!seen.nan && passes.ranges().facts()[value].deliberate_inf)) return;
      spoiling_[value.id] = true;
      if (result_damage_.empty()) result_damage_ = format("{0} is {1}", name, spell(seen));
    });
  };
  for (const Operand& output : graph.body.yields)
    check(output, graph.body.yields.size() == 1 ? "the output" : "an output");
  walk(graph.body, [&](const Node& node) {
    if (node.op == op::kStore) check(node.operand(1), "stored state");
  });
  for (const auto& [tensor, seen] : std::views::zip(graph.tensors, run.gradients_seen)) {
    if (seen.is_finite()) continue;
    gradient_damage_ = format("the gradient of `{0}` is {1}",
                              tensor.names.empty() ? "a tensor" : tensor.names[0], spell(seen));
    break;
  }

  // An operator that refuses a NaN raises in its place.
  if (run.failure && run.failure->kind == Failure::Kind::Raised && run.failure->node &&
      *run.failure->node < graph.node_count()) {
    for (const Argument& argument : graph.node(*run.failure->node).arguments) {
      check(argument.operand, "a later operator raises, since its operand");
    }
  }
  if (result_damage_.empty()) return;
  propagate(edges_of(graph), Direction::Backward, [&](const Edge& edge) {
    if (!spoiling_[edge.to->id] || spoiling_[edge.from->id] || of(*edge.from).seen.is_finite())
      return false;
    spoiling_[edge.from->id] = true;
    return true;
  });
}

Range Observation::born_in_forward(const Node& node) const {
  Slot before;
  uint64_t first_faulty_inf = Slot::kNever;
  node.for_each_input([&](const Value& input) {
    const Slot slot = of(input);
    before.first_nan = std::min(before.first_nan, slot.first_nan);
    before.first_inf = std::min(before.first_inf, slot.first_inf);
    if (!passes_.ranges().facts()[input].deliberate_inf)
      first_faulty_inf = std::min(first_faulty_inf, slot.first_inf);
  });
  Range born;
  for (const Value* result : node.results) {
    const Slot slot = of(*result);
    born.nan |= slot.first_nan < std::min(before.first_nan, first_faulty_inf);
    if (slot.first_inf < before.first_non_finite() &&
        !passes_.ranges().facts()[*result].deliberate_inf) {
      born |= {.minus_inf = slot.seen.minus_inf, .plus_inf = slot.seen.plus_inf};
    }
  }
  return born;
}

bool Observation::is_born_in_backward(const Node& node) const {
  uint64_t arrived = Slot::kNever;
  for (const Value* result : node.results)
    arrived = std::min(arrived, at(probes_.incoming_slot(*result)).first_non_finite());
  bool gets_nan = false;
  node.for_each_input([&](const Value& input) { gets_nan |= of(input).seen.nan; });
  return !gets_nan && at(probes_.outgoing_slot(node)).first_non_finite() < arrived;
}

bool Observation::spoils_result(const Node& node) const {
  return llvm::any_of(node.results, [&](const Value* result) { return spoiling_[result->id]; });
}

std::optional<std::string> Observation::evidence_for(const Fault& fault) const {
  const Node& node = *fault.node;
  if (run_.failure && run_.failure->node == node.id) {
    const bool may_raise =
        fault.effect == Fault::Effect::Raises || fault.hazard.kind == Hazard::Kind::Undefined;
    if (may_raise && !is_spoiled()) return "it raises \"" + run_.failure->reason + "\"";
  }
  const bool born = !born_in_forward(node).empty();
  if (born && spoils_result(node)) return result_damage_;
  if (gradient_damage_.empty()) return std::nullopt;
  const bool hidden_in_forward =
      born && result_damage_.empty() && fault.effect == Fault::Effect::Gradient;
  if (hidden_in_forward || is_born_in_backward(node)) return gradient_damage_;
  return std::nullopt;
}

std::optional<Evidence> Observation::evidence_for(const Suspicion& suspicion) const {
  for (const Fault& fault : suspicion.faults) {
    if (auto effect = evidence_for(fault)) return Evidence{*effect, fault.node};
  }
  for (const Bound& bound : suspicion.bounds) {
    const Summary seen = of(*bound.value).seen;
    const double low = seen.minus_inf ? -kInf : seen.finite.low;
    const double high = seen.plus_inf ? kInf : seen.finite.high;
    if (low < bound.allowed.low || high > bound.allowed.high) {
      return Evidence{"it reaches " + short_number(low < bound.allowed.low ? low : high)};
    }
  }
  return std::nullopt;
}

void Observation::describe_operands(const Node& node, std::vector<std::string>& notes) const {
  std::vector<std::string> operands;
  node.for_each_input([&](const Value& input) {
    const Range seen = of(input).seen.range().rounded(input.type.dtype);
    if (!seen.empty() && operands.size() < 4)
      operands.push_back(
          format("{0} in {1}", to_text(input.type), describe(seen, input.type.dtype)));
  });
  if (!operands.empty()) notes.push_back("in that run it got " + llvm::join(operands, " and "));
}

std::optional<Fault> Observation::origin() const {
  std::optional<Fault> found;
  walk(passes_.graph().body, [&](const Node& node) {
    if (!node.blocks.empty() || (node.op.starts_with("ir.") && node.op != op::kCustom)) return;
    const Range born = born_in_forward(node);
    if (!result_damage_.empty()) {
      if (!found && !born.empty() && spoils_result(node))
        found = Fault{&node, {.yields = born}, Fault::Effect::Result, false};
    } else if (is_born_in_backward(node)) {  // The last node comes first in backward.
      found = Fault{&node, {.yields = Range::non_finite()}, Fault::Effect::Gradient, true};
    }
  });
  return found;
}

}  // namespace torchvet

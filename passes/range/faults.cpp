#include "passes/range/faults.h"

#include <llvm/ADT/STLExtras.h>

#include "ir/op_table.h"
#include "passes/dataflow.h"

namespace torchvet {
namespace {

/// Which of a value's non-finite elements would do harm.
enum Harm : uint8_t { kByNaN = 1, kByInf = 2 };

uint8_t harm_in(const Range& range) {
  return (range.nan ? kByNaN : 0) | (range.has_inf() ? kByInf : 0);
}

bool is_inherited(const Hazard& hazard) { return hazard.kind == Hazard::Kind::Inherited; }

class Consequences {
 public:
  Consequences(const Graph& graph, const RangeAnalysis& ranges, const GradientFlow& gradients)
      : ranges_(ranges),
        facts_(ranges.facts()),
        gradients_(gradients),
        to_result_(graph.value_count()),
        to_gradient_(graph.value_count()) {
    for (const Operand& output : graph.body.yields) mark(output, to_result_);
    walk(graph.body, [&](const Node& node) {
      if (node.op == op::kStore) mark(node.operand(1), to_result_);
      const NodeHazards* hazards = ranges.hazards(node);
      if (hazards == nullptr) return;
      nodes_.push_back(&node);
      const auto mark_operands = [&](std::vector<uint8_t>& harm) {
        for (const Argument& argument : node.arguments) mark(argument.operand, harm);
      };
      for (const Hazard& hazard : hazards->forward) {
        if (is_inherited(hazard) && hazard.raises()) mark_operands(to_result_);
      }
      for (const Hazard& hazard : hazards->backward) {
        if (is_inherited(hazard) && survives(node, hazard)) mark_operands(to_gradient_);
      }
    });
    if (nodes_.empty()) return;
    const std::vector<Edge> edges = edges_of(graph);
    for (std::vector<uint8_t>* harm : {&to_result_, &to_gradient_}) {
      propagate(edges, Direction::Backward, [&](const Edge& edge) { return trace(edge, *harm); });
    }
  }

  std::vector<Fault> faults() const {
    std::vector<Fault> found;
    for (const Node* node : nodes_) {
      if (const auto fault = fault_at(*node)) found.push_back(*fault);
    }
    return found;
  }

 private:
  void mark(const Operand& operand, std::vector<uint8_t>& harm) const {
    operand.for_each_value(
        [&](const Value& value) { harm[value.id] |= harm_in(facts_[value].range); });
  }

  bool trace(const Edge& edge, std::vector<uint8_t>& harm) const {
    uint8_t wanted = harm[edge.to->id];
    if (wanted == 0) return false;
    Range passed = facts_[*edge.from].range;
    if (edge.argument != Edge::kMerge) {
      passed = passed.meet(ranges_.passed_on(*edge.node, edge.argument));
      const NodeHazards* hazards = ranges_.hazards(*edge.node);
      if (hazards != nullptr && llvm::any_of(hazards->forward, is_inherited)) wanted |= kByInf;
    }
    const uint8_t before = harm[edge.from->id];
    harm[edge.from->id] |= wanted & harm_in(passed);
    return harm[edge.from->id] != before;
  }

  /// An inherited hazard is this node's own only if the infinity was put there on purpose.
  bool is_own(const Node& node, const Hazard& hazard) const {
    return !is_inherited(hazard) || llvm::any_of(node.arguments, [&](const Argument& argument) {
      return facts_.of(argument.operand).deliberate_inf;
    });
  }

  bool matters(const Node& node, const Hazard& hazard, const std::vector<uint8_t>& harm) const {
    return llvm::any_of(node.results, [&](const Value* result) {
      return (harm[result->id] & harm_in(hazard.yields)) != 0;
    });
  }

  /// The worst effect wins, and among equals the first hazard without an excuse.
  std::optional<Fault> fault_at(const Node& node) const {
    std::optional<Fault> best;
    const auto offer = [&](const Hazard& hazard, Fault::Effect effect, bool backward) {
      const auto rank = [](const Hazard& h, Fault::Effect e) {
        return std::tuple(h.excuse != Hazard::Excuse::None, e, h.kind == Hazard::Kind::Overflow);
      };
      if (!best || rank(hazard, effect) < rank(best->hazard, best->effect)) {
        best = Fault{&node, hazard, effect, backward};
      }
    };
    const NodeHazards& hazards = *ranges_.hazards(node);
    for (const Hazard& hazard : hazards.forward) {
      if (!is_own(node, hazard)) continue;
      if (hazard.raises()) offer(hazard, Fault::Effect::Raises, false);
      if (matters(node, hazard, to_result_)) offer(hazard, Fault::Effect::Result, false);
      if (matters(node, hazard, to_gradient_)) offer(hazard, Fault::Effect::Gradient, false);
    }
    for (const Hazard& hazard : hazards.backward) {
      if (is_own(node, hazard) && survives(node, hazard))
        offer(hazard, Fault::Effect::Gradient, true);
    }
    return best;
  }

  bool survives(const Node& node, const Hazard& hazard) const {
    int budget = 16;
    return reaches_parameter(node.operand(hazard.operand), hazard.region, budget);
  }

  /// Whether a gradient that is not finite wherever `operand` lies in `region` gets to a
  /// parameter. Multiplying by 0 does not stop it; an operator whose backward selects does.
  bool reaches_parameter(const Operand& operand, Range region, int& budget) const {
    bool reaches = false;
    operand.for_each_value([&](const Value& value) {
      region = operand.value() == nullptr ? region : region.meet(facts_[value].range);
      reaches = reaches || (gradients_.requires_grad(value) && !region.empty() &&
                            passes_through(value, region, budget));
    });
    return reaches;
  }

  bool passes_through(const Value& value, const Range& region, int& budget) const {
    const Node* node = value.producer;
    if (node == nullptr || node->spec == nullptr || --budget < 0) return true;
    if (node->spec->gradient == Gradient::Zero) return false;
    for (unsigned i = 0; i < node->arguments.size(); ++i) {
      if (node->spec->shape_operands.has(*node, i)) continue;
      if (reaches_parameter(node->operand(i), region_before(*node, i, region), budget)) return true;
    }
    return false;
  }

  /// The values of an operand that give a result in `region`.
  Range region_before(const Node& node, unsigned index, const Range& region) const {
    const Range operand = ranges_.passed_on(node, index);
    if (node.input(index) == nullptr) return operand;
    const bool same_dtype = node.input(index)->type.dtype == node.results[0]->type.dtype;
    Operands operands = facts_.operands_of(node);
    if (node.spec->passes_gradient_at != nullptr && same_dtype) {
      return operand.meet(region).meet(node.spec->passes_gradient_at(Call(node, operands, 0)));
    }
    if (node.spec->form == Form::Movement && same_dtype) return operand.meet(region);
    if (node.is_any_of("sum") && operand.low() >= 0 && region == Range::point(0)) return region;
    if (node.spec->form != Form::Elementwise) return operand;
    Range before;
    for (const Interval piece : operand.pieces()) {
      operands[index] = {.range = Range::between(piece.low, piece.high)};
      operands[index].range.nan = piece.empty();
      if (!evaluate(node, operands).results[0].range.meet(region).empty())
        before |= operands[index].range;
    }
    return before;
  }

  const RangeAnalysis& ranges_;
  const Facts& facts_;
  const GradientFlow& gradients_;
  std::vector<const Node*> nodes_;  ///< Those with hazards.
  std::vector<uint8_t> to_result_;
  std::vector<uint8_t> to_gradient_;
};

}  // namespace

std::vector<Fault> find_faults(const Graph& graph, const RangeAnalysis& ranges,
                               const GradientFlow& gradients) {
  return Consequences(graph, ranges, gradients).faults();
}

}  // namespace torchvet

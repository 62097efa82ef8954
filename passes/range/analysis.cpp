#include "passes/range/analysis.h"

#include <llvm/ADT/STLExtras.h>

#include <ranges>

#include "ir/op_table.h"
#include "passes/range/conditions.h"
#include "passes/range/parts.h"
#include "passes/range/relations.h"
#include "passes/settings.h"

namespace torchvet {
namespace {

constexpr int kTripsBeforeWidening = 2;
constexpr uint8_t kFurthestCondition = 5;
constexpr size_t kMostRows = 2;

/// Covers `next` and as much more as makes a growing sequence end soon: a bound that has moved
/// jumps to 1, or to the end of the dtype.
Range widen(const Range& last, const Range& next, DType dtype) {
  const auto positive = [&](Interval before, Interval after) {
    if (before.empty() || after.empty()) return after;
    if (after.low < before.low) after.low = after.low >= 1 ? 1 : limits(dtype).tiniest;
    if (after.high > before.high) after.high = after.high <= 1 ? 1 : limits(dtype).highest;
    return after;
  };
  Range wide = last.join(next);
  wide.positive = positive(last.positive, wide.positive);
  wide.negative = Range{.positive = positive(last.negated().positive, wide.negated().positive)}
                      .negated()
                      .negative;
  return wide;
}

bool is_two_valued(const Range& range) { return range == Range::finite(DType::Bool); }

}  // namespace

/// Runs the graph on abstract values, and fills in a RangeAnalysis.
class Interpreter {
 public:
  Interpreter(const Graph& graph, const Constants& constants, const GradientFlow& gradients,
              RangeAnalysis& analysis)
      : graph_(graph),
        constants_(constants),
        gradients_(gradients),
        analysis_(analysis),
        facts_(analysis.facts_),
        parts_(facts_),
        origins_(graph.value_count()) {}

  void run(bool weights_move) {
    for (const Input& input : graph_.inputs) {
      facts_[*input.value] = {.range = input.range};
      note_mask(*input.value);
    }
    for (size_t i = 0; i < graph_.tensors.size(); ++i) {
      facts_[*graph_.tensors[i].value] = assumed(i, weights_move);
      note_mask(*graph_.tensors[i].value);
    }
    // What one call stores, the next one reads.
    for (bool again = true; again;) {
      stores_.clear();
      run(graph_.body);
      again = false;
      for (const auto& [state, stored] : stores_) {
        Abstract& known = facts_[*state];
        const Range wide = widen(known.range, stored.range.finite_part(), state->type.dtype);
        const Abstract next{.range = wide,
                            .opaque = known.opaque || stored.opaque,
                            .deliberate_inf = known.deliberate_inf};
        again |= next.range != known.range || next.opaque != known.opaque;
        known = next;
      }
    }
  }

 private:
  /// What lies behind a value, through elementwise operators.
  struct Origin {
    Value* condition = nullptr;  ///< The nearest mask, by which its positions fall into cases.
    uint8_t distance = 0;
    bool has_parts = false;  ///< A `cat`, or a write through a view.
  };

  Abstract assumed(size_t index, bool weights_move) const {
    const ModuleTensor& tensor = graph_.tensors[index];
    const DType dtype = tensor.value->type.dtype;
    const std::optional<Abstract>& saved = constants_.saved(index);
    if (tensor.requires_grad && (weights_move || !saved)) {
      const double reach = std::max(kParameterReach, saved ? saved->range.magnitude() : 0);
      return {.range = Range::symmetric(reach).rounded(dtype)};
    }
    // A corrupt tensor has a finding of its own, and should not cause one for each use.
    if (!saved || constants_.is_corrupt(index))
      return {.range = Range::finite(dtype), .opaque = true};
    Abstract values = constants_.is_state(index) ? Abstract{.range = saved->range} : *saved;
    values.deliberate_inf = values.range.has_inf();
    if (constants_.is_state(index) && is_integral(dtype)) {  // Most are counters: spare a round.
      values.range |= Range::between(values.range.high(), limits(dtype).highest).rounded(dtype);
    }
    return values;
  }

  void note_mask(Value& value) {
    if (is_two_valued(facts_[value].range)) origins_[value.id].condition = &value;
  }

  /// Returns whether the end of the block can be reached.
  bool run(const Block& block) {
    for (const Node* node : block.nodes) {
      if (node->op == op::kRaise) return false;
      if (node->op == op::kIf) {
        if (!run_branches(*node)) return false;
      } else if (node->op == op::kLoop) {
        run_loop(*node);
      } else if (node->op == op::kStore) {
        stores_.emplace_back(node->input(0), seen(node->operand(1)));
      } else {
        apply(*node);
      }
    }
    return true;
  }

  /// An operand under the conditions of the enclosing branches.
  Abstract seen(const Operand& operand) const {
    return guards_.empty() ? facts_.of(operand) : in_case(operand, guards_, facts_);
  }

  bool run_branches(const Node& node) {
    llvm::SmallVector<Abstract, 2> results(node.results.size());
    llvm::SmallVector<Case, 2> continuing;
    const size_t outer = guards_.size();
    for (const bool truth : {true, false}) {
      Cases cases(node.operand(0).number() == (truth ? 0 : 1) ? 0 : 1);
      if (Value* condition = node.input(0)) cases = cases_where(*condition, truth, facts_);
      if (cases.empty()) continue;
      const Case guard = cases.size() == 1 ? cases[0] : Case{};
      guards_.append(guard);
      const Block& branch = node.blocks[truth ? 0 : 1];
      if (run(branch)) {
        continuing.push_back(guard);
        for (size_t i = 0; i < results.size(); ++i)
          results[i] = results[i].join(seen(branch.yields[i]));
      }
      guards_.resize(outer);
    }
    for (size_t i = 0; i < results.size(); ++i) facts_[*node.results[i]] = results[i];
    // After `if bad: raise`, the condition holds for the rest of the block.
    if (continuing.size() == 1 && guards_.size() < 32) guards_.append(continuing[0]);
    return !continuing.empty();
  }

  void run_loop(const Node& node) {
    const Block& body = node.blocks[0];
    const Abstract trips = seen(node.operand(0));
    facts_[*body.parameters[0]] = {
        .range = Range::between(0, std::max(0.0, trips.range.high() - 1)).rounded(DType::Int64),
        .opaque = trips.opaque};
    const auto carried = llvm::drop_begin(body.parameters);
    for (size_t i = 0; i < node.results.size(); ++i) {
      facts_[*body.parameters[i + 1]] = seen(node.operand(i + 2));
    }
    const size_t outer = guards_.size();
    llvm::SmallVector<Abstract, 2> yielded(node.results.size());
    for (int trip = 0, changed = 1; changed != 0; ++trip) {
      const bool ends = run(body);
      for (size_t i = 0; ends && i < yielded.size(); ++i) yielded[i] = seen(body.yields[i + 1]);
      guards_.resize(outer);
      changed = 0;
      for (const auto& [parameter, next] : std::views::zip(carried, yielded)) {
        Abstract& known = facts_[*parameter];
        Abstract both = known.join(next);
        if (trip >= kTripsBeforeWidening && both != known) {
          both.range = widen(known.range, both.range, parameter->type.dtype);
          both.eigenvalue_floor = -kInf;
        }
        changed += both == known ? 0 : 1;
        known = both;
      }
    }
    const bool runs = trips.range.low() >= 1 && !seen(node.operand(1)).range.zero;
    for (size_t i = 0; i < yielded.size(); ++i) {
      facts_[*node.results[i]] = runs ? yielded[i] : yielded[i].join(seen(node.operand(i + 2)));
    }
  }

  void apply(const Node& node) {
    Operands operands;
    for (const Argument& argument : node.arguments) operands.push_back(seen(argument.operand));
    const uint64_t differentiated = gradients_.differentiated_arguments(node);
    const bool elementwise = node.spec != nullptr && node.spec->form == Form::Elementwise &&
                             node.results.size() == 1 && node.results[0]->type.is_numeric();
    const Origin origin = origin_of(node, elementwise);
    const auto varying = llvm::count_if(operands, [](const Abstract& operand) {
      return operand.range.has_finite() && !operand.range.is_point();
    });

    const bool selects = elementwise && node.spec->passes_gradient_at != nullptr;
    Outcome outcome = elementwise && origin.condition != nullptr && (varying > 1 || selects)
                          ? evaluate_by_cases(node, *origin.condition, differentiated)
                          : evaluate(node, operands, differentiated);
    if (elementwise) carry_rows(node, operands, outcome.results[0]);
    apply_relations(node, facts_, outcome);
    use_folded(node, outcome);

    // Past a layer that trains, values are wide whatever an unknown operator gave it.
    const bool trains = node.spec != nullptr && node.spec->is_layer && has_trainable_weight(node);
    for (size_t i = 0; i < node.results.size(); ++i) {
      Value& result = *node.results[i];
      Abstract& known = facts_[result] = std::move(outcome.results[i]);
      known.opaque &= !trains;
      origins_[result.id] = origin;
      if (origin.has_parts) known.range = parts_.range_of(result);
      if (origin.condition == nullptr || varying > 1 ||
          !is_two_valued(facts_[*origin.condition].range)) {
        note_mask(result);
      }
    }
    if (outcome.hazards.empty() && outcome.gradient_hazards.empty()) {
      analysis_.hazards_.erase(node.id);
    } else {
      analysis_.hazards_[node.id] = {std::move(outcome.hazards),
                                     std::move(outcome.gradient_hazards)};
    }
  }

  bool has_trainable_weight(const Node& node) const {
    bool found = false;
    node.for_each_input([&](const Value& input) {
      found |= gradients_.requires_grad(input) && !facts_[input].opaque;
    });
    return found;
  }

  Origin origin_of(const Node& node, bool elementwise) const {
    Origin origin;
    if (node.spec == nullptr || (!elementwise && node.spec->form != Form::Movement)) return origin;
    origin.has_parts = node.op == op::kUpdated || node.is_any_of("cat concat concatenate stack");
    const bool aligned = elementwise || node.is_any_of("to type_as clone detach expand expand_as");
    uint8_t nearest = kFurthestCondition;
    for (unsigned i = 0; i < (elementwise ? node.arguments.size() : 1); ++i) {
      const Value* input = node.input(i);
      if (input == nullptr) continue;
      const Origin& behind = origins_[input->id];
      origin.has_parts |= behind.has_parts;
      const uint8_t distance = is_two_valued(facts_[*input].range) ? 0 : behind.distance + 1;
      if (aligned && behind.condition != nullptr && distance < nearest) {
        origin.condition = behind.condition;
        nearest = origin.distance = distance;
      }
    }
    return origin;
  }

  /// Evaluates the node apart where the condition holds and where it does not.
  Outcome evaluate_by_cases(const Node& node, Value& condition, uint64_t differentiated) {
    Outcome all{.results = {Abstract{}}};
    auto& passed_on = analysis_.passed_on_[node.id];
    passed_on.assign(node.arguments.size(), Range{});
    for (const bool truth : {true, false}) {
      for (Case narrowed : cases_where(condition, truth, facts_)) {
        narrowed.append(guards_);
        Operands operands;
        for (const Argument& argument : node.arguments) {
          operands.push_back(in_case(argument.operand, narrowed, facts_));
        }
        all.include(evaluate(node, operands, differentiated));
        for (unsigned i = 0; i < operands.size(); ++i) {
          if (node.input(i) != nullptr && is_read(node, operands, i))
            passed_on[i] |= operands[i].range;
        }
      }
    }
    return all;
  }

  /// An operand is not read if a NaN in its place would not show.
  static bool is_read(const Node& node, Operands operands, unsigned index) {
    if (node.spec->passes_gradient_at == nullptr) return true;
    for (Abstract& operand : operands) operand.range.nan = false;
    operands[index].range.nan = true;
    return node.is_any_of("fmax fmin") || evaluate(node, operands).results[0].range.nan;
  }

  /// Where each row of an operand has some element in a range, the result has that element's image.
  static void carry_rows(const Node& node, const Operands& operands, Abstract& result) {
    for (unsigned i = 0; i < operands.size(); ++i) {
      for (const Row& row : operands[i].rows) {
        Operands narrowed = operands;
        for (unsigned j = 0; j < operands.size(); ++j) {
          if (node.input(j) == node.input(i))
            narrowed[j] = {.range = row.some.meet(operands[i].range)};
        }
        Row image{row.dims, evaluate(node, narrowed).results[0].range.meet(result.range)};
        const Type& type = node.results[0]->type;
        if (i < 2 && node.is_any_of("mul") && row.total < kInf &&
            count_along(row.dims, type) == count_along(row.dims, node.input(i)->type)) {
          image.total =
              row.total * operands[1 - i].range.magnitude() * (1 + 2 * epsilon(type.dtype)) +
              denormal_error(row.dims, type);
        }
        const bool tells_more =
            (image.some != result.range && !image.some.empty()) || image.total < kInf;
        if (tells_more && result.rows.size() < kMostRows) result.rows.push_back(image);
      }
    }
  }

  void use_folded(const Node& node, Outcome& outcome) const {
    if (node.results.empty() || constants_.folded(*node.results[0]) == nullptr) return;
    // In a repaired copy of the graph, an input may be a new value.
    bool unchanged = true;
    for (unsigned i = 0; i < node.arguments.size(); ++i) {
      if (node.spec->shape_operands.has(node, i)) continue;
      node.operand(i).for_each_value([&](const Value& input) {
        const Abstract* exact = constants_.folded(input);
        unchanged &= input.type.kind == Type::Kind::Device ||
                     (exact != nullptr && exact->range == facts_[input].range);
      });
    }
    if (!unchanged) return;
    Range all;
    for (size_t i = 0; i < node.results.size(); ++i) {
      const bool deliberate = outcome.results[i].deliberate_inf;
      outcome.results[i] = *constants_.folded(*node.results[i]);
      outcome.results[i].deliberate_inf = deliberate && outcome.results[i].range.has_inf();
      all |= outcome.results[i].range;
    }
    llvm::erase_if(outcome.hazards,
                   [&](const Hazard& hazard) { return hazard.yields.meet(all).empty(); });
  }

  const Graph& graph_;
  const Constants& constants_;
  const GradientFlow& gradients_;
  RangeAnalysis& analysis_;
  Facts& facts_;
  Parts parts_;
  std::vector<Origin> origins_;
  Case guards_;
  std::vector<std::pair<const Value*, Abstract>> stores_;
};

RangeAnalysis::RangeAnalysis(const Graph& graph, const Constants& constants,
                             const GradientFlow& gradients, bool weights_move)
    : facts_(graph.value_count()) {
  Interpreter(graph, constants, gradients, *this).run(weights_move);
}

const NodeHazards* RangeAnalysis::hazards(const Node& node) const {
  const auto found = hazards_.find(node.id);
  return found == hazards_.end() ? nullptr : &found->second;
}

Range RangeAnalysis::passed_on(const Node& node, unsigned argument) const {
  const auto found = passed_on_.find(node.id);
  const bool by_cases = found != passed_on_.end() && node.input(argument) != nullptr;
  return by_cases ? found->second[argument] : facts_.range(node.operand(argument));
}

}  // namespace torchvet

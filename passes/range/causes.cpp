#include "passes/range/causes.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>
#include <map>

#include "ir/op_table.h"
#include "ir/text.h"
#include "passes/pass_manager.h"

namespace torchvet {
namespace {

constexpr double kLargestEpsilon = 1e-3;

/// Whether the value is a size of whole weight vectors or matrices, such as their norm, and depends
/// on no input.
bool measures_weights(const Value& value, const Graph& graph) {
  bool reduces = false;
  llvm::SmallVector<const Value*, 32> behind{&value};
  for (size_t i = 0; i < behind.size(); ++i) {
    const Node* node = behind[i]->producer;
    const auto is_it = [&](const Input& input) { return input.value == behind[i]; };
    if (behind.size() > 32 || (node == nullptr && llvm::any_of(graph.inputs, is_it))) return false;
    if (node == nullptr) continue;
    if (node->spec == nullptr || node->spec->is_random) return false;
    const Value* operand = node->input(0);
    const bool of_sizes =
        node->spec->is_magnitude || made_by(node->operand(0), "abs square pow mul") != nullptr;
    reduces |= of_sizes && node->spec->form == Form::Mixing && operand != nullptr &&
               operand->type.count() > behind[i]->type.count();
    node->for_each_input([&](const Value& input) { behind.push_back(&input); });
  }
  return reduces;
}

Standing standing_of(const Fault& fault, PassManager& passes) {
  const Node& node = *fault.node;
  const Hazard& hazard = fault.hazard;
  const Facts& facts = passes.ranges().facts();
  // An overflow takes all operands, but a pole only the one that is blamed.
  bool opaque = facts.of(node.operand(hazard.operand)).opaque;
  if (hazard.kind != Hazard::Kind::Domain || hazard.operand == 0) {
    node.for_each_input([&](const Value& input) {
      opaque |=
          facts[input].opaque && (input.type.is_tensor() || node.spec->form == Form::Elementwise);
    });
  }
  if (opaque) return Standing::Silent;
  if (hazard.excuse == Hazard::Excuse::UnlessDeclared) {
    const bool declared = llvm::any_of(passes.graph().inputs, [&](const Input& input) {
      return input.declared && is_integral(input.value->type.dtype) &&
             !input.range.meet(hazard.region).empty();
    });
    return declared ? Standing::Reported : Standing::Excused;
  }
  if (hazard.excuse == Hazard::Excuse::Always) return Standing::Excused;
  const Value* blamed = node.input(hazard.operand);
  const bool at_zero = hazard.region.low() >= 0 && hazard.region.least_magnitude() < 1e-18;
  if (blamed != nullptr && at_zero && measures_weights(*blamed, passes.graph()) &&
      passes.ranges_as_saved().facts()[*blamed].range != Range::point(0)) {
    return Standing::Excused;
  }
  const bool layer_overflows = hazard.kind == Hazard::Kind::Overflow && node.spec->is_layer;
  if (layer_overflows && passes.ranges_as_saved().hazards(node) == nullptr)
    return Standing::Excused;
  return Standing::Reported;
}

/// The small number with which an `add` or a clamp keeps a value from 0, 1 or -1.
std::optional<Guard> guard_at(const Node& node, const Facts& facts, bool is_last) {
  const bool clamps = node.is_any_of("clamp clip clamp_min clamp_max maximum minimum hardtanh");
  if (!clamps && !node.is_any_of("add sub rsub")) return std::nullopt;
  const DType dtype = node.results[0]->type.dtype;
  std::optional<Guard> found;
  for (unsigned i = 0; i < (clamps ? 3U : 2U); ++i) {
    const Range constant = facts.range(node.operand(i));
    if (!constant.is_point()) continue;
    const double edge = std::round(constant.low());
    const double margin = std::abs(constant.low() - edge);
    if (std::abs(edge) > 1 || margin == 0 || margin > kLargestEpsilon) continue;
    const std::string name = clamps ? "the bound " : "the epsilon ";
    if (round_to(dtype, constant.low()) == edge) {
      return Guard{&node, format("{0}{1} rounds to {2} in {3}", name, exact_number(constant.low()),
                                 short_number(edge), name_of(dtype))};
    }
    const char* why = is_last ? "does not keep it out" : "comes too early to keep it out";
    found = Guard{&node, format("{0}{1} {2}", name, exact_number(constant.low()), why)};
  }
  return found;
}

/// Looks a few elementwise steps back from the operand that is to blame.
std::optional<Guard> guard_before(const Fault& fault, const Facts& facts) {
  if (fault.hazard.kind == Hazard::Kind::Undefined ||
      fault.hazard.kind == Hazard::Kind::Inherited) {
    return std::nullopt;
  }
  const Value* value = source_of(fault.node->operand(fault.hazard.operand)).value();
  for (int steps = 0; steps < 3 && value != nullptr && value->producer != nullptr; ++steps) {
    const Node& node = *value->producer;
    if (node.spec == nullptr || node.spec->form != Form::Elementwise) break;
    if (auto guard = guard_at(node, facts, steps == 0)) return guard;
    const bool first_varies = node.input(0) != nullptr && !facts[*node.input(0)].range.is_point();
    value = source_of(node.operand(first_varies ? 0 : 1)).value();
  }
  return std::nullopt;
}

}  // namespace

std::vector<Cause> find_causes(PassManager& passes) {
  std::vector<Cause> causes;
  std::map<std::pair<Location::LineKey, std::string>, size_t> by_line;
  for (const Fault& fault : passes.faults()) {
    const Standing standing = standing_of(fault, passes);
    const Location& location = fault.node->location;
    const std::pair key(location.line_key(),
                        location.user_frame() == nullptr ? fault.node->op : std::string());
    const auto [entry, is_new] = by_line.try_emplace(key, causes.size());
    if (is_new) causes.push_back({.standing = standing});
    Cause& cause = causes[entry->second];
    if (standing < cause.standing) cause = {.standing = standing};
    if (standing == cause.standing) cause.faults.push_back(fault);
  }
  for (Cause& cause : causes) {
    std::ranges::stable_sort(cause.faults, {}, &Fault::effect);
    cause.guard = guard_before(cause.lead(), passes.ranges().facts());
  }
  return causes;
}

}  // namespace torchvet

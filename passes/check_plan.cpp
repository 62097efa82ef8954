#include "passes/check_plan.h"

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/STLExtras.h>

#include "ir/text.h"
#include "passes/range/explain.h"

namespace torchvet {
namespace {

using namespace check_flags;

int64_t allowing(const Range& range) {
  return (range.nan ? kAllowsNaN : 0) | (range.minus_inf ? kAllowsMinusInf : 0) |
         (range.plus_inf ? kAllowsPlusInf : 0);
}

/// The infinities of a mask. Anything else would be a fault's.
int64_t allowing_masks(const Abstract& known) {
  return known.deliberate_inf ? allowing(known.range) & ~kAllowsNaN : 0;
}

std::string site_of(const Node& node) {
  const Frame* frame = node.location.user_frame();
  const std::string place = frame == nullptr ? "" : format(" at {0}:{1}", frame->file, frame->line);
  return format("the result of {0}{1}", display_name(node), place);
}

Check input_check(const Input& input, bool is_first) {
  Check check{"the input `" + input.name + "`",
              kRaises | allowing(input.range) | (is_first ? kBegins : 0)};
  if (input.declared) {
    check.low = input.range.low();
    check.high = input.range.high();
  }
  return check;
}

}  // namespace

CheckPlan plan_checks(PassManager& passes, ProbeScope scope) {
  const Graph& graph = passes.graph();
  const Facts& facts = passes.ranges().facts();
  CheckPlan plan{.outputs = {kOutputSite, kRaises}, .entry = graph.entry};
  for (const Input& input : graph.inputs)
    plan.inputs.emplace_back(input.name, input_check(input, plan.inputs.empty()));
  for (const Operand& output : graph.body.yields)
    plan.outputs.flags |= allowing_masks(facts.of(output));
  for (const OutputRange& contract : passes.settings().output_ranges) {
    if (!contract.module_path.empty()) continue;
    plan.outputs.low = contract.allowed.low;
    plan.outputs.high = contract.allowed.high;
  }

  llvm::DenseMap<const Node*, const Fault*> faults;
  for (const Fault& fault : passes.faults()) faults[fault.node] = &fault;
  llvm::DenseSet<const Node*> stored;
  walk(graph.body, [&](const Node& node) {
    if (node.op == op::kStore) stored.insert(node.input(1)->producer);
  });
  // Layers that run the same code share its checks, and a fault among them decides.
  std::map<Anchor, bool> for_fault;
  walk(graph.body, [&](const Node& node) {
    const bool at_risk = faults.count(&node) != 0 || node.spec == nullptr;
    const bool has_floats = llvm::any_of(node.results, [](const Value* result) {
      return result->type.is_tensor() && !is_integral(result->type.dtype);
    });
    const bool wanted = scope == ProbeScope::All || at_risk || stored.contains(&node);
    if (!wanted || !has_floats || !node.location.anchor || node.op.starts_with("ir.")) return;

    // What the analysis expects here and finds harmless is no birth.
    const Abstract& known = facts[*node.results[0]];
    Check check{site_of(node),
                at_risk || stored.contains(&node) ? allowing_masks(known) : allowing(known.range)};
    const NodeHazards* hazards = passes.ranges().hazards(node);
    const bool harmless_in_backward = hazards != nullptr && !hazards->backward.empty() && !at_risk;
    if (passes.gradients().differentiated_arguments(node) != 0 && !harmless_in_backward)
      check.flags |= kBackward;
    if (stored.contains(&node)) check.flags |= kRaises;

    const auto [entry, is_new] = plan.results.try_emplace(*node.location.anchor, check);
    bool& decided = for_fault[entry->first];
    if (at_risk && !decided) {
      entry->second = check;
    } else if (!is_new && !decided) {
      entry->second.flags = (entry->second.flags | check.flags) & (check.flags | ~kBackward);
    }
    decided |= at_risk;
  });
  return plan;
}

}  // namespace torchvet

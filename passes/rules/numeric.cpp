#include "passes/rules/numeric.h"

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <algorithm>
#include <ranges>

#include "ir/text.h"
#include "passes/range/explain.h"
#include "passes/range/repairs.h"

namespace torchvet::rules {
namespace {

/// Trying a repair analyses the whole graph again. Past this many nodes in all, it is left untried.
constexpr size_t kMostNodesForRepairs = 200'000;

NumericKind kind_of(const Cause& cause) {
  const Fault& fault = cause.lead();
  if (cause.guard) return NumericKind::IneffectiveGuard;
  if (fault.effect == Fault::Effect::Gradient) return NumericKind::Gradient;
  const bool clamp_helps =
      fault.hazard.kind == Hazard::Kind::Domain || fault.hazard.kind == Hazard::Kind::Overflow;
  return clamp_helps ? NumericKind::MissingClamp : NumericKind::Forward;
}

/// Whether the repaired graph has no fault but those that other lines had before.
bool is_cured(const Cause& cause, const Graph& repaired, PassManager& passes) {
  llvm::DenseSet<unsigned> others;
  for (const Fault& fault : passes.faults()) others.insert(fault.node->id);
  for (const Fault& fault : cause.faults) others.erase(fault.node->id);
  const GradientFlow gradients(repaired);
  const RangeAnalysis ranges(repaired, passes.constants(), gradients,
                             passes.settings().weights_move);
  return llvm::all_of(find_faults(repaired, ranges, gradients),
                      [&](const Fault& fault) { return others.contains(fault.node->id); });
}

void propose_fix(const Cause& cause, PassManager& passes, Finding& finding) {
  std::vector<Repair> repairs;
  std::vector<std::string> advice;
  for (const Fault& fault : cause.faults) {
    repairs.push_back(
        repair_for(fault, passes.graph(), passes.ranges().facts(), passes.gradients()));
    if (!std::ranges::contains(advice, repairs.back().advice))
      advice.push_back(repairs.back().advice);
  }
  finding.fix = llvm::join(advice, "; ");
  const size_t turn = &cause - passes.causes().data() + 1;
  if (turn * passes.graph().node_count() > kMostNodesForRepairs ||
      !llvm::all_of(repairs, [](const Repair& repair) { return bool(repair.apply); })) {
    return;
  }
  Editor editor(passes.graph());
  for (const auto& [fault, repair] : std::views::zip(cause.faults, repairs)) {
    repair.apply(editor, editor.own(*fault.node));
  }
  finding.fix_is_proved = is_cured(cause, std::move(editor).finish(), passes);
}

bool always_fails(const Fault& fault, PassManager& passes) {
  const Facts& facts = passes.ranges().facts();
  const auto never_finite = [](const Range& range) {
    return !range.has_finite() && !range.empty();
  };
  return fault.effect == Fault::Effect::Result &&
         never_finite(facts[*fault.node->results[0]].range) &&
         std::ranges::contains(passes.graph().body.nodes, fault.node) &&
         llvm::any_of(passes.graph().body.yields,
                      [&](const Operand& output) { return never_finite(facts.range(output)); });
}

}  // namespace

void report_causes(NumericKind kind, PassManager& passes, Findings& findings) {
  for (const Cause& cause : passes.causes()) {
    if (kind_of(cause) != kind) continue;
    const Fault& fault = cause.lead();
    std::string message = describe(fault);
    if (cause.guard) message += ": " + cause.guard->problem;
    Suspicion& suspicion = always_fails(fault, passes) ? findings.certain(fault.node, message)
                                                       : findings.possible(fault.node, message);
    suspicion.standing = cause.standing;
    suspicion.faults = cause.faults;

    Finding& finding = suspicion.finding;
    if (cause.standing != Standing::Reported) finding.level = Level::Note;
    const Facts& facts = passes.ranges().facts();
    Chain chain = chain_to(blamed_operand(fault, facts).value(), passes.graph(), facts);
    finding.labels = std::move(chain.steps);
    if (!chain.source.empty()) finding.notes.push_back("it comes from " + chain.source);
    if (cause.faults.size() > 1) {
      finding.notes.push_back(
          format("{0} operations of this line are at risk", cause.faults.size()));
    }
    propose_fix(cause, passes, finding);
  }
}

}  // namespace torchvet::rules

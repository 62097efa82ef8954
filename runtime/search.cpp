#include "runtime/search.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <set>

#include "runtime/descent.h"

namespace torchvet {
namespace {

constexpr size_t kFewestRuns = 12;
constexpr size_t kMostRuns = 400;
/// The search stops once its runs have gone through this many tensor elements, so that their number
/// depends on the model and not on the machine.
constexpr double kElementsPerSearch = 4e9;

size_t affordable_runs(const Graph& graph) {
  double elements = 1;
  const auto count = [&](const Value* value) {
    elements += static_cast<double>(std::max<int64_t>(value->type.count(), 0));
  };
  for (const ModuleTensor& tensor : graph.tensors) count(tensor.value);
  walk(graph.body, [&](const Node& node) { llvm::for_each(node.results, count); });
  return std::clamp(static_cast<size_t>(kElementsPerSearch / elements), kFewestRuns, kMostRuns);
}

/// One suspicion's part of the search.
struct Lead {
  const Suspicion* suspicion;
  Levers levers;
  std::optional<Aim> aim;
};

Lead lead_of(const Suspicion& suspicion, PassManager& passes) {
  std::vector<const Value*> values;
  for (const Fault& fault : llvm::ArrayRef<Fault>(suspicion.faults).take_front(1)) {
    fault.node->operand(fault.hazard.operand).for_each_value([&](const Value& value) {
      values.push_back(&value);
    });
  }
  for (const Fault& fault : suspicion.faults) llvm::append_range(values, fault.node->results);
  for (const Bound& bound : suspicion.bounds) values.push_back(bound.value);
  return {&suspicion, levers_of(values, passes.graph(), passes.settings().weights_move),
          aim_of(suspicion, passes.ranges().facts())};
}

class Search {
 public:
  Search(Reruns& reruns, const Model& model, PassManager& passes, Trial example)
      : reruns_(reruns),
        model_(model),
        example_(std::move(example)),
        most_runs_(affordable_runs(model.graph)) {
    for (const Suspicion* suspicion : reruns.open()) leads_.push_back(lead_of(*suspicion, passes));
  }

  /// Each stage is tried for all suspicions before the next. Returns whether it was not cut short.
  bool run() {
    for_open_leads([&](const Lead& lead, const Corners& corners) {
      const auto& faults = lead.suspicion->faults;
      try_all(lead, corners.likely(faults.empty() ? nullptr : &faults.front().hazard));
    });
    for_open_leads([&](const Lead& lead, const Corners&) {
      Levers inputs_alone = lead.levers;
      inputs_alone.parameters.clear();
      walk_down(lead, inputs_alone);
    });
    // A costly model has to keep some runs for its parameters.
    const size_t all = std::exchange(most_runs_, most_runs_ * 2 / 3);
    for_open_leads(
        [&](const Lead& lead, const Corners& corners) { try_all(lead, corners.others()); });
    most_runs_ = all;
    for_open_leads([&](const Lead& lead, const Corners& corners) {
      Levers parameters_alone = lead.levers;
      parameters_alone.inputs.clear();
      parameters_alone.parameters.resize(std::min<size_t>(lead.levers.parameters.size(), 1));
      walk_down(lead, parameters_alone);
      try_all(lead, corners.with_parameters());
      if (!lead.levers.parameters.empty()) walk_down(lead, lead.levers);
    });
    return !cut_short_;
  }

 private:
  bool wants_run(const Lead& lead) const {
    return !cut_short_ && reruns_.count() < most_runs_ &&
           std::ranges::contains(reruns_.open(), lead.suspicion);
  }

  void for_open_leads(llvm::function_ref<void(const Lead&, const Corners&)> stage) {
    for (const Lead& lead : leads_) {
      if (wants_run(lead)) stage(lead, Corners(model_, example_, lead.levers));
    }
  }

  void execute(Trial trial, Lookout& lookout) {
    trial.observer = &lookout;
    cut_short_ = !reruns_.run_made_up(trial);
  }

  void try_all(const Lead& lead, const std::vector<LazyTrial>& trials) {
    for (const LazyTrial& make : trials) {
      if (!wants_run(lead)) return;
      const Trial trial = make();
      // Suspicions with the same levers have the same corners.
      if (!tried_.insert(std::to_string(trial.seed) + trial.description).second) continue;
      Lookout lookout(reruns_.open(), model_.graph);
      execute(trial, lookout);
    }
  }

  void walk_down(const Lead& lead, const Levers& levers) {
    if (!lead.aim) return;
    const Trial nearest =
        descend(*lead.aim, levers, model_, example_, [&](const Trial& trial, bool all_elements) {
          if (!wants_run(lead)) return std::optional<Slope>();
          Lookout lookout(reruns_.open(), model_.graph);
          lookout.steer(*lead.aim, levers, all_elements);
          execute(trial, lookout);
          return wants_run(lead) && !lookout.slope.inputs.empty() ? std::optional(lookout.slope)
                                                                  : std::nullopt;
        });
    try_all(lead, Corners(model_, nearest, levers).discrete());
  }

  Reruns& reruns_;
  const Model& model_;
  Trial example_;
  size_t most_runs_;
  std::vector<Lead> leads_;
  std::set<std::string> tried_;
  bool cut_short_ = false;
};

}  // namespace

std::vector<std::string> search_witnesses(std::deque<Suspicion>& suspicions, const Model& model,
                                          PassManager& passes, const RerunOptions& options) {
  if (const auto reason = Reruns::obstacle(model, passes))
    return {"nothing is rerun, since " + *reason};
  Reruns reruns(suspicions, model, passes, options);
  const Trial example = example_trial(model);
  if (reruns.run_real(example, "the example") && Search(reruns, model, passes, example).run())
    reruns.give_up();
  return std::move(reruns.notices);
}

}  // namespace torchvet

#include "runtime/confirm.h"

#include <llvm/ADT/STLExtras.h>

#include "ir/text.h"
#include "passes/range/explain.h"
#include "runtime/corners.h"

#include "runtime/observation.h"
#include "runtime/training.h"
#include "runtime/witness.h"

namespace torchvet {
namespace {

constexpr size_t kFewestRuns = 6;
/// Corners stop once runs have gone through this many tensor elements, so that their number depends
/// on the model and not on the machine.
constexpr double kElementsPerSearch = 2e9;

std::optional<std::string> why_unrunnable(const Model& model, PassManager& passes) {
  for (const auto& [input, example] : llvm::zip(model.graph.inputs, model.example)) {
    if (!example.defined())
      return format("`{0}` has no example; give --example or --input", input.name);
  }
  for (const auto& [held, data] : llvm::zip(model.graph.tensors, model.tensors)) {
    const bool held_by_python = model.graph.capture == Capture::Live;
    if (!held_by_python && !has_data(data) && passes.first_use(*held.value) != nullptr) {
      return format("the archive has no data for {0}",
                    held.names.empty() ? "a constant" : "`" + held.names[0] + "`");
    }
  }
  return std::nullopt;
}

size_t affordable_runs(const Graph& graph) {
  double elements = 1;
  const auto count = [&](const Value* value) {
    elements += static_cast<double>(std::max<int64_t>(value->type.count(), 0));
  };
  for (const ModuleTensor& tensor : graph.tensors) count(tensor.value);
  walk(graph.body, [&](const Node& node) { llvm::for_each(node.results, count); });
  return std::max(kFewestRuns, static_cast<size_t>(kElementsPerSearch / elements));
}

bool is_open(const Suspicion& suspicion) {
  return suspicion.awaits_rerun() && suspicion.finding.verdict != Verdict::Confirmed;
}

class Confirmation {
 public:
  Confirmation(std::deque<Suspicion>& suspicions, const Model& model, PassManager& passes,
               const RerunOptions& options)
      : suspicions_(suspicions),
        model_(model),
        passes_(passes),
        options_(options),
        probes_(passes, ProbeScope::Unproved, bounded_values(suspicions)),
        executor_(options.executor_for(probes_)) {}

  std::vector<std::string> run() && {
    const Trial example = example_trial(model_);
    if (!run_example(example)) return std::move(notices_);
    const std::vector<const Value*> targets = open_values();
    const size_t most = affordable_runs(model_.graph);
    if (!targets.empty()) {
      const Levers levers = levers_of(targets, model_.graph, passes_.settings().weights_move);
      for (const LazyTrial& make : corner_trials(model_, example, levers)) {
        if (runs_ >= most || open_values().empty() || !try_corner(make)) break;
      }
    }
    for (Suspicion& suspicion : suspicions_) {
      if (!is_open(suspicion) || suspicion.finding.verdict == Verdict::Certain) continue;
      suspicion.finding.verdict = Verdict::Unconfirmed;
      suspicion.finding.level = Level::Note;
      suspicion.finding.evidence =
          runs_ == 1 ? "the example does not show it" : format("none of {0} runs showed it", runs_);
    }
    return std::move(notices_);
  }

 private:
  static std::vector<const Value*> bounded_values(const std::deque<Suspicion>& suspicions) {
    std::vector<const Value*> values;
    for (const Suspicion& suspicion : suspicions) {
      for (const Bound& bound : suspicion.bounds) values.push_back(bound.value);
    }
    return values;
  }

  /// Corners are spent only on what would be reported as a warning.
  std::vector<const Value*> open_values() const {
    std::vector<const Value*> values;
    for (const Suspicion& suspicion : suspicions_) {
      if (!is_open(suspicion) || suspicion.standing != Standing::Reported) continue;
      for (const Fault& fault : suspicion.faults) {
        fault.node->operand(fault.hazard.operand).for_each_value([&](const Value& v) {
          values.push_back(&v);
        });
        llvm::append_range(values, fault.node->results);
      }
      for (const Bound& bound : suspicion.bounds) values.push_back(bound.value);
    }
    return values;
  }

  void note_failure(const char* consequence, const Failure& failure) {
    const Node* node = failure.node ? &probes_.graph().node(*failure.node) : nullptr;
    const Frame* frame = node == nullptr ? nullptr : node->location.user_frame();
    const std::string place =
        frame == nullptr ? "" : format(" at {0}:{1}", frame->file, frame->line);
    notices_.push_back(format("{0}: it stops{1}: {2}", consequence, place, failure.reason));
  }

  /// Returns whether the model can be run at all.
  bool run_example(const Trial& trial) {
    const Run run = execute(trial);
    const Observation observation(run, probes_, passes_);
    const bool explained = record(observation, trial, run, true);
    if (observation.is_spoiled() && !explained) add_unforeseen(trial);
    passes_.evidence = observe_training(model_, passes_, *executor_, trial, run, options_.deadline);
    if (!run.failure || explained || observation.is_spoiled()) return true;
    note_failure("the example does not run to its end, so nothing more is confirmed", *run.failure);
    return false;
  }

  /// Returns whether the search can go on.
  bool try_corner(const LazyTrial& make) {
    if (std::chrono::steady_clock::now() > options_.deadline) {
      notices_.push_back(
          format("the search stops after {0}; raise --timeout for more", counted(runs_, "run")));
      return false;
    }
    const Trial trial = make();
    const Run run = execute(trial);
    record(Observation(run, probes_, passes_), trial, run, false);
    if (!run.failure || run.failure->kind == Failure::Kind::Raised) return true;
    note_failure("the search stops early", *run.failure);
    return false;
  }

  Run execute(const Trial& trial) {
    ++runs_;
    return executor_->run(trial);
  }

  /// What healthy models have too counts only on the example. Returns whether anything is
  /// confirmed.
  bool record(const Observation& observation, const Trial& trial, const Run& run, bool is_example) {
    bool any = false;
    for (Suspicion& suspicion : suspicions_) {
      if (!is_open(suspicion) || (suspicion.standing == Standing::Excused && !is_example)) continue;
      if (const auto evidence = observation.evidence_for(suspicion)) {
        mark_confirmed(suspicion, *evidence, trial, run);
        any = true;
      }
    }
    return any;
  }

  void mark_confirmed(Suspicion& suspicion, const std::string& evidence, const Trial& trial,
                      const Run& run) {
    Finding& finding = suspicion.finding;
    suspicion.standing = Standing::Reported;
    finding.verdict = Verdict::Confirmed;
    finding.level = Level::Error;
    finding.evidence =
        format("{0}, {1} ({2}{3})",
               trial.description.empty() ? "on the example" : "with " + trial.description, evidence,
               counted(runs_, "run"), trial.parameters.empty() ? ", weights as saved" : "");
    if (options_.keep_witness)
      finding.witness = options_.keep_witness(finding, serialise_witness(model_, trial, run));
  }

  /// The analysis assumes some overflows away, and knows nothing of an operator without a model.
  void add_unforeseen(const Trial& trial) {
    const Instrumented all(passes_, ProbeScope::All);
    const Run run = options_.executor_for(all)->run(trial);
    ++runs_;
    const Observation observation(run, all, passes_);
    const std::optional<Fault> fault = observation.origin();
    if (!fault) {
      notices_.push_back(
          format("on the example {0}, since an input or a saved tensor is not finite",
                 observation.damage()));
      return;
    }
    const std::string name = display_name(*fault->node);
    Findings findings(find_rule(fault->born_in_backward ? "nan/gradient" : "nan/forward")->info,
                      suspicions_);
    Suspicion& added =
        findings.certain(fault->node, fault->born_in_backward
                                          ? format("the gradient of {0} is not finite", name)
                                          : format("{0} returns {1} for finite operands", name,
                                                   fault->hazard.yields.nan ? "NaN" : "infinity"));
    added.finding.fix =
        "look at the size of its operands: scale the inputs, initialise smaller, or normalise";
    mark_confirmed(added, observation.damage(), trial, run);
  }

  std::deque<Suspicion>& suspicions_;
  const Model& model_;
  PassManager& passes_;
  const RerunOptions& options_;
  Instrumented probes_;
  std::unique_ptr<Executor> executor_;
  size_t runs_ = 0;
  std::vector<std::string> notices_;
};

}  // namespace

std::vector<std::string> confirm(std::deque<Suspicion>& suspicions, const Model& model,
                                 PassManager& passes, const RerunOptions& options) {
  if (const auto reason = why_unrunnable(model, passes))
    return {"nothing is rerun, since " + *reason};
  return Confirmation(suspicions, model, passes, options).run();
}

}  // namespace torchvet

#include "runtime/reruns.h"

#include <llvm/ADT/STLExtras.h>

#include <ranges>

#include "ir/text.h"
#include "passes/range/explain.h"
#include "runtime/observation.h"
#include "runtime/training.h"
#include "runtime/witness.h"

namespace torchvet {
namespace {

/// Finding where an unforeseen NaN began takes a run of its own.
constexpr size_t kMostUnforeseen = 3;

std::vector<const Value*> bounded_values(const std::deque<Suspicion>& suspicions) {
  std::vector<const Value*> values;
  for (const Suspicion& suspicion : suspicions) {
    for (const Bound& bound : suspicion.bounds) values.push_back(bound.value);
  }
  return values;
}

bool is_open(const Suspicion& suspicion) {
  return suspicion.awaits_rerun() && suspicion.finding.verdict != Verdict::Confirmed;
}

}  // namespace

Reruns::Reruns(std::deque<Suspicion>& suspicions, const Model& model, PassManager& passes,
               const RerunOptions& options)
    : suspicions_(suspicions),
      model_(model),
      passes_(passes),
      options_(options),
      probes_(passes, ProbeScope::Unproved, bounded_values(suspicions)),
      executor_(options.executor_for(probes_)) {}

std::optional<std::string> Reruns::obstacle(const Model& model, PassManager& passes) {
  for (const auto& [input, example] : std::views::zip(model.graph.inputs, model.example)) {
    if (!example.defined())
      return format("`{0}` has no example; give --example or --input", input.name);
  }
  if (model.graph.capture == Capture::Live) return std::nullopt;
  for (const auto& [held, data] : std::views::zip(model.graph.tensors, model.tensors)) {
    if (!has_data(data) && passes.first_use(*held.value) != nullptr) {
      return format("the archive has no data for {0}",
                    held.names.empty() ? "a constant" : "`" + held.names[0] + "`");
    }
  }
  return std::nullopt;
}

std::vector<const Suspicion*> Reruns::open() const {
  std::vector<const Suspicion*> found;
  for (const Suspicion& suspicion : suspicions_) {
    if (is_open(suspicion) && suspicion.standing == Standing::Reported) found.push_back(&suspicion);
  }
  return found;
}

bool Reruns::run_real(const Trial& trial, const std::string& name) {
  ++runs_;
  const Run run = executor_->run(trial);
  const bool faulty = test_all(trial, run, name);
  passes_.evidence = observe_training(model_, passes_, *executor_, trial, run, options_.deadline);
  if (!run.failure || faulty) return true;
  note_failure(name + " does not run to its end, so nothing more is confirmed", *run.failure);
  return false;
}

bool Reruns::run_made_up(const Trial& trial) {
  if (options_.interrupted != nullptr && *options_.interrupted) {
    notices.push_back(format("the search was interrupted after {0}", counted(runs_, "run")));
    return false;
  }
  if (std::chrono::steady_clock::now() > options_.deadline) {
    notices.push_back(
        format("the search stops after {0}; raise --timeout for more", counted(runs_, "run")));
    return false;
  }
  ++runs_;
  if (options_.show_progress)
    options_.show_progress(format("run {0}, {1} open", runs_, counted(open().size(), "finding")));
  const Run run = executor_->run(trial);
  test_all(trial, run, "");
  if (!run.failure || run.failure->kind == Failure::Kind::Raised) return true;
  note_failure("the search stops early", *run.failure);
  return false;
}

void Reruns::give_up() {
  for (Suspicion& suspicion : suspicions_) {
    Finding& finding = suspicion.finding;
    if (!is_open(suspicion) || finding.verdict == Verdict::Certain) continue;
    finding.verdict = Verdict::Unconfirmed;
    finding.level = Level::Note;
    finding.evidence =
        runs_ == 1 ? "the data does not show it" : format("none of {0} runs showed it", runs_);
  }
}

/// Returns whether the run shows any fault.
bool Reruns::test_all(const Trial& trial, const Run& run, const std::string& real_name) {
  const Observation observation(run, probes_, passes_);
  bool explained = false;
  for (Suspicion& suspicion : suspicions_) {
    const std::optional<Evidence> evidence = observation.evidence_for(suspicion);
    explained |= evidence && !suspicion.faults.empty();
    // What healthy models have too counts only on real data.
    if (!evidence || !is_open(suspicion) ||
        (suspicion.standing == Standing::Excused && real_name.empty()))
      continue;
    if (evidence->node != nullptr)
      observation.describe_operands(*evidence->node, suspicion.finding.notes);
    mark_confirmed(suspicion, evidence->effect, trial, run, real_name);
  }
  if (observation.is_spoiled() && !explained && ++unforeseen_ <= kMostUnforeseen)
    add_unforeseen(trial, real_name);
  return explained || observation.is_spoiled();
}

void Reruns::mark_confirmed(Suspicion& suspicion, const std::string& evidence, const Trial& trial,
                            const Run& run, const std::string& real_name) {
  Finding& finding = suspicion.finding;
  suspicion.standing = Standing::Reported;
  finding.verdict = Verdict::Confirmed;
  finding.level = Level::Error;
  finding.runs = runs_;
  finding.evidence =
      format("{0}, {1} ({2}{3})",
             trial.description.empty() ? "on " + (real_name.empty() ? "the example" : real_name)
                                       : "with " + trial.description,
             evidence, counted(runs_, "run"), trial.parameters.empty() ? ", weights as saved" : "");
  if (options_.keep_witness)
    finding.witness = options_.keep_witness(finding, serialise_witness(model_, trial, run));
}

/// The analysis assumes some overflows away, and knows nothing of an operator without a model.
void Reruns::add_unforeseen(Trial trial, const std::string& real_name) {
  const Instrumented all(passes_, ProbeScope::All);
  trial.observer = nullptr;
  const Run run = options_.executor_for(all)->run(trial);
  ++runs_;
  const Observation observation(run, all, passes_);
  const std::optional<Fault> fault = observation.origin();
  if (!fault) {
    spoiled_by_data |= !real_name.empty();
    if (!real_name.empty()) {
      notices.push_back(format("on {0} {1}, since an input or a saved tensor is not finite",
                               real_name, observation.damage()));
    }
    return;
  }
  const Node& node = *fault->node;
  const auto stands_there = [&](const Suspicion& known) {
    return known.finding.verdict == Verdict::Confirmed &&
           known.finding.location.stack == node.location.stack;
  };
  if (llvm::any_of(suspicions_, stands_there)) return;

  const std::string name = display_name(node);
  Findings findings(find_rule(fault->born_in_backward ? "nan/gradient" : "nan/forward")->info,
                    suspicions_);
  Suspicion& added = findings.certain(
      &node, fault->born_in_backward ? format("the gradient of {0} is not finite", name)
                                     : format("{0} returns {1} for finite operands", name,
                                              fault->hazard.yields.nan ? "NaN" : "infinity"));
  const bool is_modelled = node.spec != nullptr && node.op != op::kCustom;
  observation.describe_operands(node, added.finding.notes);
  added.finding.fix =
      is_modelled ? "keep its operands smaller: scale the inputs, initialise smaller, or normalise"
                  : "guard such operands before it, or inside it";
  mark_confirmed(added, observation.damage(), trial, run, real_name);
  // Values that pile up overflow healthy models too, at the ends of the assumptions.
  if (is_modelled && real_name.empty()) added.finding.level = Level::Note;
}

void Reruns::note_failure(const std::string& consequence, const Failure& failure) {
  const Node* node = failure.node ? &probes_.graph().node(*failure.node) : nullptr;
  const Frame* frame = node == nullptr ? nullptr : node->location.user_frame();
  const std::string place = frame == nullptr ? "" : format(" at {0}:{1}", frame->file, frame->line);
  notices.push_back(format("{0}: it stops{1}: {2}", consequence, place, failure.reason));
}

}  // namespace torchvet

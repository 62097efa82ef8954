#include "driver/pipeline.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/xxhash.h>

#include <algorithm>
#include <filesystem>

#include "driver/files.h"
#include "driver/frozen.h"
#include "frontend/live/record.h"
#include "frontend/load.h"
#include "frontend/writing/rewrite.h"
#include "ir/error.h"
#include "ir/printer.h"
#include "ir/text.h"
#include "ir/verifier.h"
#include "passes/check_plan.h"
#include "passes/coverage.h"
#include "passes/explicit_writes.h"
#include "passes/graph_slice.h"
#include "passes/tensor_census.h"
#include "reports/tensor_table.h"
#include "reports/text.h"
#include "runtime/archive_executor.h"
#include "runtime/checked_run.h"
#include "runtime/checks.h"
#include "runtime/devices.h"
#include "runtime/live_executor.h"
#include "runtime/oracle.h"
#include "runtime/search.h"

namespace torchvet {
namespace {

namespace fs = std::filesystem;

Model prepare(const Target& target, const CheckOptions& options, Recording& recording) {
  register_checks();
  InputOptions inputs{.types = options.input_types, .ranges = options.input_ranges};
  if (target.live && (!options.example_path.empty() || !options.input_types.empty())) {
    throw InputError("a function gives its own example; leave out --example and --input");
  }
  if (!options.example_path.empty()) inputs.example = load_example(options.example_path);
  if (options.give_example) options.give_example(inputs);
  Model model =
      target.live ? record(*target.live, inputs, recording) : load_model(target.name, inputs);
  make_writes_explicit(model.graph);
  verify(model.graph);
  return model;
}

bool is_selected(const Finding& finding, const CheckOptions& options) {
  return std::ranges::contains(options.rules, find_rule(finding.rule->name));
}

void collect(std::deque<Suspicion> suspicions, const Graph& graph, const Facts* facts,
             const CheckOptions& options, Report& report) {
  for (Suspicion& suspicion : suspicions) {
    if (!is_selected(suspicion.finding, options) || suspicion.standing == Standing::Silent)
      continue;
    suspicion.finding.slice = slice_behind(suspicion, graph, facts);
    report.findings.push_back(std::move(suspicion.finding));
  }
}

std::vector<const Rule*> rules_about(Subject subject, const CheckOptions& options) {
  std::vector<const Rule*> rules;
  llvm::copy_if(options.rules, std::back_inserter(rules),
                [&](const Rule* rule) { return rule->subject == subject; });
  return rules;
}

/// A rule that is switched off still explains its faults, or a rerun would report them under
/// another. No search is spent on them.
std::deque<Suspicion> suspect_values(PassManager& passes, const CheckOptions& options) {
  const std::vector<const Rule*> chosen = rules_about(Subject::Values, options);
  std::deque<Suspicion> suspicions = run_rules(
      passes, chosen.empty() || options.is_static ? chosen : rules_about(Subject::Values, {}));
  for (Suspicion& suspicion : suspicions) {
    if (!is_selected(suspicion.finding, options))
      suspicion.standing = std::max(suspicion.standing, Standing::Excused);
  }
  return suspicions;
}

/// A run on the CPU cannot tell `device=x.device` from no device.
void check_on_stand_in(LiveModel& live, const CheckOptions& options, Report& report) {
  const std::vector<const Rule*> rules = rules_about(Subject::Placement, options);
  if (rules.empty()) return;
  const Model model = record_on_stand_in(live);
  PassManager passes(model.graph, options.settings, nullptr);
  std::deque<Suspicion> suspicions = run_rules(passes, rules);
  for (Suspicion& suspicion : suspicions) {
    suspicion.finding.verdict = Verdict::Confirmed;
    suspicion.finding.evidence =
        "after a move to a stand-in device, an operator gets tensors from two devices";
  }
  collect(std::move(suspicions), model.graph, nullptr, options, report);
  llvm::append_range(report.notices, model.notices);
}

/// Named after its model and finding, so that checking again replaces it and nothing else does.
std::string keep_witness(const std::string& target, const std::string& folder,
                         const Finding& finding, const std::string& bytes) {
  const Frame* frame = finding.location.user_frame();
  const std::string identity = format(
      "{0}\n{1}\n{2}\n{3}", fs::absolute(target).string(), finding.message + finding.evidence,
      frame == nullptr ? "" : frame->file, frame == nullptr ? 0 : frame->line);
  std::string rule(finding.rule->name);
  std::ranges::replace(rule, '/', '-');
  const std::string name = format("{0}-{1}-{2}.witness.pt", fs::path(target).stem().string(), rule,
                                  llvm::utohexstr(llvm::xxHash64(identity) >> 32, true));
  const std::string path = (fs::path(folder) / name).string();
  write_file(path, bytes);
  return path;
}

/// The worst first, and then in the order of the source.
void sort(std::vector<Finding>& findings) {
  std::ranges::stable_sort(findings, {}, [](const Finding& finding) {
    const Frame* frame = finding.location.user_frame();
    return std::tuple(-static_cast<int>(finding.level), frame == nullptr ? "" : frame->file,
                      frame == nullptr ? 0 : frame->line);
  });
}

/// A live model is rerun where it is.
c10::Device rerun_device(const Target& target, const CheckOptions& options) {
  const std::string name = options.device.value_or("auto");
  const bool unused = (options.is_static || target.live) && name == "auto";
  return unused ? at::kCPU : choose_device(name);
}

void state_place(const Target& target, c10::Device chosen, const RerunPlace& place,
                 Report& report) {
  if (!target.live) {
    report.assumptions.push_back("reruns are on " + (chosen.is_cpu() ? "the CPU" : chosen.str()));
  } else if (!chosen.is_cpu()) {
    report.notices.push_back(format(
        "a module is rerun where it is; to use {0}, move it and its example there", chosen.str()));
  }
  if (!place.notice.empty()) report.notices.push_back(place.notice);
}

/// With a batch's name, the example is run as it is; without, it is where the search starts.
Report analyse_and_run(const Target& target, const CheckOptions& options,
                       const std::string& batch) {
  const c10::Device device = rerun_device(target, options);
  Recording recording;
  const Model model = prepare(target, options, recording);
  require_frozen_tensors(model.graph.tensors, options.settings);
  ModelOracle oracle(model);
  PassManager passes(model.graph, options.settings, &oracle);
  std::deque<Suspicion> suspicions = suspect_values(passes, options);
  Report report{.target = target.name,
                .coverage = measure_coverage(passes),
                .assumptions = state_assumptions(passes),
                .notices = model.notices};

  if (!options.is_static) {
    RerunOptions rerun{.deadline = options.deadline,
                       .interrupted = options.interrupted,
                       .show_progress = options.show_progress};
    RerunPlace place{device};
    rerun.executor_for = [&](const Instrumented& probes) -> std::unique_ptr<Executor> {
      if (!target.live) return archive_executor(probes, model, place);
      return std::make_unique<LiveExecutor>(probes, model.graph, *target.live, recording);
    };
    if (!options.witness_dir.empty()) {
      rerun.keep_witness = [&](const Finding& finding, const std::string& bytes) {
        return is_selected(finding, options)
                   ? keep_witness(target.name, options.witness_dir, finding, bytes)
                   : "";
      };
    }
    llvm::append_range(report.notices, batch.empty()
                                           ? search_witnesses(suspicions, model, passes, rerun)
                                           : run_batch(batch, suspicions, model, passes, rerun));
    state_place(target, device, place, report);
  }
  const auto keep = [&](std::deque<Suspicion> found) {
    collect(std::move(found), model.graph, &passes.ranges().facts(), options, report);
  };
  keep(std::move(suspicions));
  keep(run_rules(passes, rules_about(Subject::Training, options)));
  report.census = take_census(passes);
  if (target.live) {
    check_on_stand_in(*target.live, options, report);
  } else {
    keep(run_rules(passes, rules_about(Subject::Placement, options)));
  }
  sort(report.findings);
  return report;
}

/// Keeps the stronger of two findings of one rule on one line. A parameter that any batch trains
/// is no finding.
void merge(Report& all, Report next) {
  const auto same_as = [](const Finding& a) {
    return [&a](const Finding& b) {
      return a.rule == b.rule && a.tensors == b.tensors &&
             a.location.line_key() == b.location.line_key() &&
             (a.rule->name != "range/input" || a.message == b.message);
    };
  };
  const auto is_about_training = [](const Finding& finding) {
    return find_rule(finding.rule->name)->subject == Subject::Training;
  };
  std::erase_if(all.findings, [&](const Finding& known) {
    return is_about_training(known) && llvm::none_of(next.findings, same_as(known));
  });
  for (Finding& finding : next.findings) {
    const auto known = llvm::find_if(all.findings, same_as(finding));
    if (known == all.findings.end()) {
      if (!is_about_training(finding)) all.findings.push_back(std::move(finding));
    } else if (finding.level > known->level) {
      *known = std::move(finding);
    }
  }
  llvm::append_range(all.notices, next.notices);
  all.census = combine(*all.census, *next.census);
}

}  // namespace

Report check(const Target& target, const CheckOptions& options) {
  return analyse_and_run(target, options, "");
}

Report run_batches(const std::string& path, const std::vector<std::string>& batches,
                   CheckOptions options) {
  std::optional<Report> all;
  for (const std::string& batch : batches) {
    if (all && options.interrupted != nullptr && *options.interrupted) {
      all->notices.push_back("the run was interrupted before " + batch);
      break;
    }
    if (options.show_progress) options.show_progress(batch);
    options.example_path = batch;
    Report report = analyse_and_run({path}, options, batch);
    if (all) {
      merge(*all, std::move(report));
    } else {
      all = std::move(report);
    }
  }
  sort(all.value().findings);
  return std::move(*all);
}

size_t write_instrumented(const std::string& path, const std::string& destination,
                          const CheckOptions& options, bool all) {
  Recording unused;
  const Model model = prepare({path}, options, unused);
  ModelOracle oracle(model);
  PassManager passes(model.graph, options.settings, &oracle);
  const CheckPlan plan = plan_checks(passes, all ? ProbeScope::All : ProbeScope::Unproved);
  write_file(destination, [&](const Sink& write) { write_with_checks(path, plan, write); });
  return plan.results.size();
}

std::string list_tensors(const Target& target, const CheckOptions& options) {
  Recording unused;
  return render_tensor_table(
      (target.live ? tensors_of(target.live->tensors()) : prepare(target, options, unused)).graph);
}

std::string print_ir(const Target& target, const CheckOptions& options) {
  Recording unused;
  const Model model = prepare(target, options, unused);
  ModelOracle oracle(model);
  PassManager passes(model.graph, options.settings, &oracle);
  const Facts& facts = passes.ranges().facts();
  const auto range_of = [&](const Value& value) {
    return describe(facts[value].range, value.type.dtype) +
           (facts[value].opaque ? " (unknown)" : "");
  };
  return printable_lines(to_text(model.graph, {.call_stacks = false, .comment = range_of}));
}

}  // namespace torchvet

#include "driver/pipeline.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/xxhash.h>

#include <filesystem>

#include "driver/files.h"
#include "frontend/load.h"
#include "ir/printer.h"
#include "ir/text.h"
#include "ir/verifier.h"
#include "passes/coverage.h"
#include "passes/explicit_writes.h"
#include "reports/tensor_table.h"
#include "runtime/confirm.h"
#include "runtime/oracle.h"

namespace torchvet {
namespace {

namespace fs = std::filesystem;

Model prepare(const std::string& path, const CheckOptions& options) {
  InputOptions inputs{.types = options.input_types, .ranges = options.input_ranges};
  if (!options.example_path.empty()) inputs.example = load_example(options.example_path);
  Model model = load_model(path, inputs);
  make_writes_explicit(model.graph);
  verify(model.graph);
  return model;
}

/// Named after its model and finding, so that checking again replaces it and nothing else does.
std::string keep_witness(const std::string& target, const std::string& folder,
                         const Finding& finding, const std::string& bytes) {
  const Frame* frame = finding.location.user_frame();
  const std::string identity =
      format("{0}\n{1}\n{2}\n{3}", fs::absolute(target).string(), finding.message,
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

}  // namespace

Report check(const std::string& path, const CheckOptions& options) {
  const Model model = prepare(path, options);
  ModelOracle oracle(model);
  PassManager passes(model.graph, options.settings, &oracle);
  std::deque<Suspicion> suspicions = run_rules(passes, options.rules);
  Report report{.target = path,
                .coverage = measure_coverage(passes),
                .assumptions = state_assumptions(passes),
                .notices = model.notices};

  if (!options.is_static) {
    RerunOptions rerun{.deadline = options.deadline};
    if (!options.witness_dir.empty())
      rerun.keep_witness = std::bind_front(keep_witness, path, options.witness_dir);
    llvm::append_range(report.notices, confirm(suspicions, model, passes, rerun));
  }
  for (Suspicion& suspicion : suspicions) {
    const bool selected =
        llvm::is_contained(options.rules, find_rule(suspicion.finding.rule->name));
    if (selected && suspicion.standing != Standing::Silent)
      report.findings.push_back(std::move(suspicion.finding));
  }
  sort(report.findings);
  return report;
}

std::string list_tensors(const std::string& path, const CheckOptions& options) {
  return render_tensor_table(prepare(path, options).graph);
}

std::string print_ir(const std::string& path, const CheckOptions& options) {
  const Model model = prepare(path, options);
  ModelOracle oracle(model);
  PassManager passes(model.graph, options.settings, &oracle);
  const Facts& facts = passes.ranges().facts();
  const auto range_of = [&](const Value& value) {
    return describe(facts[value].range, value.type.dtype) +
           (facts[value].opaque ? " (unknown)" : "");
  };
  return to_text(model.graph, {.call_stacks = false, .comment = range_of});
}

}  // namespace torchvet

#include "driver/command_line.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/Threading.h>
#include <unistd.h>

#include <filesystem>
#include <iostream>
#include <ranges>

#include "driver/files.h"
#include "driver/pipeline.h"
#include "driver/report_bytes.h"
#include "driver/request.h"
#include "driver/review.h"
#include "driver/targets.h"
#include "driver/terminal.h"
#include "ir/error.h"
#include "ir/text.h"
#include "reports/html.h"
#include "reports/text.h"

namespace torchvet {
namespace {

namespace fs = std::filesystem;

/// Each worker holds a whole model, and has threads of its own.
constexpr unsigned kMostDefaultWorkers = 8;

class Command {
 public:
  Command(const Request& request, const PythonHost& python)
      : given_(request.given),
        configuration_(request.configuration),
        common_(configuration_.common()),
        python_(python),
        jobs_(request.jobs()) {
    llvm::for_each(request.idle_sections(jobs_), complain);
  }

  int run() {
    if (given_.command == "check" || given_.command == "run") return report();
    std::signal(SIGINT, SIG_DFL);
    const TaskResult outcome = run_jobs(&Command::describe).front();
    std::cout << outcome.result;
    return outcome.failure ? kFailed : kClean;
  }

 private:
  using Work = std::string (Command::*)(const Target&, const CheckOptions&) const;

  /// Does the work for each model in a worker, and says why if it cannot be done.
  std::vector<TaskResult> run_jobs(Work work) {
    std::vector<Task> tasks;
    for (const Job& job : jobs_) {
      const std::chrono::seconds limit(int64_t{job.choices.timeout} *
                                       std::max<int64_t>(std::ssize(given_.batches), 1));
      tasks.push_back({[this, work, &job, limit] { return run_job(work, job, limit); }, limit});
    }
    Progress progress;
    WorkerOptions workers = python_.workers;
    workers.at_once =
        common_.jobs > 0
            ? common_.jobs
            : std::min(llvm::hardware_concurrency().compute_thread_count(), kMostDefaultWorkers);
    workers.waiting = [&](size_t done) {
      if (jobs_.size() > 1) progress.show(format("{0} of {1} models done", done, jobs_.size()));
    };
    std::vector<TaskResult> outcomes = run_in_workers(tasks, workers);
    progress.erase();
    for (const auto& [job, outcome] : std::views::zip(jobs_, outcomes)) {
      if (outcome.failure) complain(failures_.emplace_back(job.target + ": " + *outcome.failure));
    }
    return outcomes;
  }

  std::string run_job(Work work, const Job& job, std::chrono::seconds limit) const {
    if (!job.problem.empty()) throw InputError(job.problem);
    CheckOptions options = job.choices.check;
    options.deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(limit) / 2;
    const bool is_live = names_function(job.target);
    // What a model's native code or a GPU's assertion prints must not end up in the report.
    dup2(STDERR_FILENO, STDOUT_FILENO);
    try {
      return (this->*work)({job.target, is_live ? python_.load(job.target) : nullptr}, options);
    } catch (const InputError& error) {
      throw InputError(configuration_.with_origin(error.what()));
    } catch (const ModelError& error) {
      throw InputError(
          format("the model raises on its example ({0}); make it run first", error.what()));
    }
  }

  std::string check_one(const Target& target, const CheckOptions& chosen) const {
    CheckOptions options = chosen;
    Progress progress;
    options.interrupted = &Interruption::flag();
    options.show_progress = [&](const std::string& text) {
      if (jobs_.size() == 1) progress.show(fs::path(target.name).filename().string() + ": " + text);
    };
    return to_bytes(given_.command == "run" ? run_batches(target.name, given_.batches, options)
                                            : check(target, options));
  }

  std::string describe(const Target& target, const CheckOptions& options) const {
    if (given_.command == "inspect")
      return (given_.show_ir ? print_ir : list_tensors)(target, options);
    const size_t results =
        write_instrumented(target.name, given_.destination, options, given_.check_all);
    return format("wrote {0}, which checks its inputs, its outputs and {1}\n",
                  printable(given_.destination), counted(results, "result"));
  }

  int report() {
    Strings targets;
    for (const Job& job : jobs_) targets.push_back(job.target);
    Review review(common_, targets);
    std::vector<TaskResult> outcomes;
    {
      const Interruption interruption;
      outcomes = run_jobs(&Command::check_one);
    }
    if (Interruption::flag() && common_.update_baseline)
      throw InputError("the check was interrupted, so the baseline stays as it was");

    std::vector<Report> reports;
    CheckOptions any_model{.rules = {}};
    bool fails = false;
    for (const auto& [job, outcome] : std::views::zip(jobs_, outcomes)) {
      if (outcome.failure) continue;
      Report& report = reports.emplace_back(report_from(outcome.result));
      review.sift(report, job.choices, names_function(job.target));
      fails |= !report.findings.empty() && report.findings[0].level >= job.choices.failing_level;
      llvm::append_range(any_model.rules, job.choices.check.rules);
    }
    if (reports.empty()) return kFailed;
    review.save();
    write(reports, describe_tool(any_model), review.sources());
    return !failures_.empty() ? kFailed : fails ? kFindings : kClean;
  }

  void write(const std::vector<Report>& reports, const Tool& tool, Sources& sources) const {
    const bool colour =
        common_.output.empty() && isatty(STDOUT_FILENO) != 0 && std::getenv("NO_COLOR") == nullptr;
    const std::string rendered =
        common_.report_format() == "text"
            ? render_text(reports, sources, colour)
            : (common_.report_format() == "html" ? render_html : render_sarif)(reports, failures_,
                                                                               tool, sources);
    if (common_.output.empty()) {
      std::cout << rendered;
    } else {
      write_file(common_.output, rendered);
    }
  }

  const Arguments& given_;
  const Configuration& configuration_;
  const Choices& common_;
  const PythonHost& python_;
  std::vector<Job> jobs_;
  Strings failures_;
};

int run(const Request& request, const PythonHost& python) {
  if (request.needs_python() && !python.load)
    throw InputError("this needs Python; run `torchvet`, which starts it");
  if (request.given.command != "devices") return Command(request, python).run();
  std::cout << python.describe_devices();
  return kClean;
}

}  // namespace

int run_command_line(const std::vector<std::string>& arguments, const PythonHost& python) {
  int status = kFailed;
  try {
    std::optional<Arguments> given = parse_arguments(arguments);
    status = given ? run(Request(std::move(*given)), python) : kClean;
  } catch (const std::exception& error) {
    complain(error.what());
  }
  return std::cout.flush() ? status : kFailed;
}

}  // namespace torchvet

#include "driver/command_line.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <unistd.h>

#include <filesystem>
#include <iostream>

#include "driver/arguments.h"
#include "driver/files.h"
#include "driver/pipeline.h"
#include "driver/terminal.h"
#include "ir/error.h"
#include "ir/text.h"
#include "reports/html.h"
#include "reports/text.h"

namespace torchvet {
namespace {

namespace fs = std::filesystem;

enum Exit : uint8_t { kClean = 0, kFindings = 1, kFailed = 2 };

/// `train.py:build` or `package.module:build`, unless there is such a file.
bool names_function(const std::string& target) {
  const llvm::StringRef name = llvm::StringRef(target).rsplit(':').second;
  std::error_code unreadable;
  return !name.empty() && llvm::all_of(name, [](char c) { return llvm::isAlnum(c) || c == '_'; }) &&
         !fs::exists(target, unreadable);
}

class Command {
 public:
  Command(Arguments given, const PythonHost& python) : given_(std::move(given)), python_(python) {}

  int run() {
    const std::string& name = given_.command;
    if (name == "explain") return explain();
    const bool has_live_target = llvm::any_of(given_.targets, names_function);
    if (has_live_target && (name == "run" || name == "instrument")) {
      throw InputError(format(
          "{0} takes an archive; save the model with torch.export.save or torch.jit.save", name));
    }
    if (name == "devices" || has_live_target) python_.require();
    refuse_overwriting_inputs();
    if (name == "check" || name == "run") return report();
    if (name == "devices") {
      std::cout << python_.describe_devices();
    } else {
      with_target(given_.targets.front(), [&](const Target& target) {
        std::cout << (name == "inspect" ? inspect(target) : instrument(target));
      });
    }
    return failures_.empty() ? kClean : kFailed;
  }

 private:
  void refuse_overwriting_inputs() const {
    std::vector<std::string> read = given_.batches;
    read.push_back(given_.options.example_path);
    for (const std::string& target : given_.targets)
      read.push_back(names_function(target) ? target.substr(0, target.rfind(':')) : target);
    for (const std::string& path : read) {
      std::error_code absent;
      if (fs::equivalent(path, given_.output, absent))
        throw InputError(format("--output would overwrite {0}; name another file", path));
    }
  }

  /// Runs `job` for one model, and notes why if it cannot be done.
  void with_target(const std::string& name, llvm::function_ref<void(const Target&)> job) {
    const std::chrono::seconds limit(int64_t{given_.timeout} *
                                     std::max<int64_t>(std::ssize(given_.batches), 1));
    given_.options.deadline =
        std::chrono::steady_clock::now() + std::chrono::milliseconds(limit) / 2;
    try {
      const Watchdog watchdog(
          limit, format("{0}: not done after {1} s; raise --timeout, or give a smaller example",
                        name, limit.count()));
      return job({name, names_function(name) ? python_.load(name) : nullptr});
    } catch (const InputError& error) {
      failures_.push_back(name + ": " + error.what());
    } catch (const ModelError& error) {
      failures_.push_back(format("{0}: the model raises on its example ({1}); make it run first",
                                 name, error.what()));
    } catch (const std::exception& error) {
      failures_.push_back(
          format("{0}: torchvet failed ({1}); please report this", name, first_line(error.what())));
    }
    complain(failures_.back());
  }

  std::vector<Report> check_targets() {
    const Interruption interruption;
    given_.options.interrupted = &Interruption::flag();
    std::vector<Report> reports;
    for (const std::string& name : given_.targets) {
      if (Interruption::flag()) {
        complain(failures_.emplace_back(name + ": not checked, since the command was interrupted"));
        continue;
      }
      with_target(name, [&](const Target& target) {
        Progress progress;
        CheckOptions options = given_.options;
        options.show_progress = [&](const std::string& text) {
          progress.show(fs::path(name).filename().string() + ": " + text);
        };
        reports.push_back(given_.command == "run" ? run_batches(name, given_.batches, options)
                                                  : check(target, options));
      });
    }
    return reports;
  }

  int report() {
    const std::vector<Report> reports = check_targets();
    if (reports.empty()) return kFailed;
    std::vector<fs::path> folders{given_.source_root};
    for (const std::string& target : given_.targets)
      folders.push_back(fs::absolute(target).parent_path());
    Sources sources(folders);
    const bool colour =
        given_.output.empty() && isatty(STDOUT_FILENO) != 0 && std::getenv("NO_COLOR") == nullptr;
    const std::string rendered =
        given_.format == "text" ? render_text(reports, sources, colour)
                                : (given_.format == "html" ? render_html : render_sarif)(
                                      reports, failures_, describe_tool(given_.options), sources);
    if (given_.output.empty()) {
      std::cout << rendered;
    } else {
      write_file(given_.output, rendered);
    }
    const auto fails = [&](const Report& one) {
      return !one.findings.empty() && one.findings.front().level >= given_.failing_level;
    };
    return !failures_.empty() ? kFailed : llvm::any_of(reports, fails) ? kFindings : kClean;
  }

  std::string inspect(const Target& target) const {
    return (given_.show_ir ? print_ir : list_tensors)(target, given_.options);
  }

  std::string instrument(const Target& target) const {
    const size_t results =
        write_instrumented(target.name, given_.output, given_.options, given_.check_all);
    return format("wrote {0}, which checks its inputs, its outputs and {1}\n",
                  printable(given_.output), counted(results, "result"));
  }

  int explain() const {
    const auto rules = given_.rule.empty() ? all_rules() : choose_rules({given_.rule}, {});
    for (const Rule* rule : rules) {
      const RuleInfo& info = rule->info;
      std::cout << (rules.size() == 1 ? format("# {0} ({1})\n\n{2}\n\n{3}\n", info.name,
                                               name_of(info.level), info.summary, info.help)
                                      : format("{0,-28}{1}\n", info.name, info.summary));
    }
    return kClean;
  }

  Arguments given_;
  const PythonHost& python_;
  std::vector<std::string> failures_;
};

}  // namespace

int run_command_line(const std::vector<std::string>& arguments, const PythonHost& python) {
  int status = kFailed;
  try {
    std::optional<Arguments> given = parse_arguments(arguments, describe_tool({}).version);
    status = given ? Command(std::move(*given), python).run() : kClean;
  } catch (const std::exception& error) {
    complain(error.what());
  }
  return std::cout.flush() ? status : kFailed;
}

}  // namespace torchvet

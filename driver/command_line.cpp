#include "driver/command_line.h"

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <iostream>
#include <mutex>
#include <thread>

#include "driver/files.h"
#include "driver/pipeline.h"
#include "ir/error.h"
#include "ir/text.h"
#include "reports/sarif.h"
#include "reports/text.h"

namespace torchvet {
namespace {

namespace fs = std::filesystem;

enum Exit : uint8_t { kClean = 0, kFindings = 1, kFailed = 2 };

/// The command line, as it was typed.
struct Arguments {
  std::vector<std::string> targets;
  std::vector<std::string> inputs;
  std::vector<std::string> ranges;
  std::vector<std::string> output_ranges;
  std::vector<std::string> selected;
  std::vector<std::string> ignored;
  std::string weights = "trained";
  std::string device = "auto";
  std::string format = "text";
  std::string output;
  std::string fail_on = "warning";
  std::string source_root = ".";
  std::string rule;
  unsigned timeout = 300;
  bool show_ir = false;
  CheckOptions options;
};

void complain(const std::string& message) {
  std::cerr << "torchvet: " << printable(message) << '\n';
}

void add_model_options(CLI::App& command, Arguments& given) {
  command
      .add_option("--example", given.options.example_path,
                  "Inputs saved by torch.save [default: the archive's]")
      ->type_name("FILE");
  command.add_option("--input", given.inputs, "An input by dtype and shape")
      ->type_name("NAME=float32[8,3]")
      ->allow_extra_args(false);
  command.add_option("--range", given.ranges, "An input's range")
      ->type_name("NAME=LOW:HIGH")
      ->allow_extra_args(false);
  command
      .add_option("--weights", given.weights,
                  "Whether trainable parameters may move [default: trained]")
      ->check(CLI::IsMember({"trained", "saved"}));
  command
      .add_option("--timeout", given.timeout, "Give up on a model after this long [default: 300]")
      ->type_name("SECONDS")
      ->check(CLI::PositiveNumber.description(""));
}

void add_check_options(CLI::App& command, Arguments& given) {
  command.add_flag("--static", given.options.is_static, "Never run the model on data");
  command.add_option("--frozen", given.options.settings.frozen, "Parameters that must not train")
      ->type_name("GLOB")
      ->allow_extra_args(false);
  command.add_option("--output-range", given.output_ranges, "A range that outputs must keep to")
      ->type_name("[MODULE=]LOW:HIGH")
      ->allow_extra_args(false);
  command.add_option("--device", given.device, "Where reruns happen")
      ->check(CLI::IsMember({"auto", "cpu"}));
  command.add_option("--format", given.format, "The kind of report [default: text]")
      ->check(CLI::IsMember({"text", "sarif"}));
  command
      .add_option("-o,--output", given.output, "Write the report there [default: standard output]")
      ->type_name("FILE");
  command
      .add_option("--witness-dir", given.options.witness_dir,
                  "Keep the inputs that break the model there")
      ->type_name("DIR");
  command.add_option("--select", given.selected, "Only these rules or families")
      ->type_name("RULE,...")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_option("--ignore", given.ignored, "Not these rules or families")
      ->type_name("RULE,...")
      ->delimiter(',')
      ->allow_extra_args(false);
  command
      .add_option("--fail-on", given.fail_on,
                  "The lowest level that gives exit status 1 [default: warning]")
      ->check(CLI::IsMember({"note", "warning", "error"}));
  command
      .add_option("--source-root", given.source_root,
                  "The folder with the model's Python files [default: .]")
      ->type_name("DIR");
}

CheckOptions options_of(const Arguments& given) {
  CheckOptions options = given.options;
  for (const std::string& text : given.inputs) {
    const auto [name, type] = parse_input(text);
    options.input_types[name] = type;
  }
  for (const std::string& text : given.ranges) {
    const auto [name, range] = parse_range(text);
    options.input_ranges[name] = range;
  }
  for (const std::string& text : given.output_ranges)
    options.settings.output_ranges.push_back(parse_output_range(text));
  options.settings.weights_move = given.weights == "trained";
  options.rules = choose_rules(given.selected, given.ignored);
  return options;
}

/// Runs `job` for one model. Loops have limits of their own; this also ends a single operator that
/// would take for ever. Returns the error, if there is one.
std::optional<std::string> for_target(const std::string& target, unsigned seconds,
                                      const std::function<void()>& job) {
  std::timed_mutex running;
  std::jthread watchdog;
  const std::unique_lock lock(running);
  watchdog = std::jthread([&] {
    if (std::unique_lock(running, std::chrono::seconds(seconds))) return;
    complain(format("{0}: not done after {1} s; raise --timeout, or give a smaller example", target,
                    seconds));
    std::_Exit(kFailed);
  });
  std::optional<std::string> failure;
  try {
    job();
  } catch (const InputError& error) {
    failure = target + ": " + error.what();
  } catch (const ModelError& error) {
    failure = format("{0}: the model raises on its example ({1}); make it run first", target,
                     error.what());
  } catch (const std::exception& error) {
    failure =
        format("{0}: torchvet failed ({1}); please report this", target, first_line(error.what()));
  }

  if (failure) complain(*failure);
  return failure;
}

void refuse_overwriting_inputs(const Arguments& given) {
  std::vector<std::string> read = given.targets;
  read.push_back(given.options.example_path);
  for (const std::string& path : read) {
    std::error_code absent;
    if (fs::equivalent(path, given.output, absent))
      throw InputError(format("--output would overwrite {0}; name another file", path));
  }
}

/// `train.py:build` or `package.module:build`, unless there is such a file.
bool names_function(const std::string& target) {
  const size_t colon = target.rfind(':');
  const auto is_name = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
  };
  std::error_code unreadable;
  return colon != std::string::npos && colon + 1 < target.size() &&
         std::all_of(target.begin() + colon + 1, target.end(), is_name) &&
         !fs::exists(target, unreadable);
}

Target open_target(const std::string& name, const PythonHost& python) {
  return {name, names_function(name) ? python.load(name) : nullptr};
}

int run_check(const Arguments& given, const PythonHost& python) {
  CheckOptions options = options_of(given);
  refuse_overwriting_inputs(given);
  std::vector<Report> reports;
  std::vector<std::string> failures;
  std::vector<fs::path> source_folders{given.source_root};
  for (const std::string& target : given.targets) {
    options.deadline =
        std::chrono::steady_clock::now() + std::chrono::milliseconds(int64_t{given.timeout} * 500);
    if (auto failure = for_target(target, given.timeout, [&] {
          reports.push_back(check(open_target(target, python), options));
        })) {
      failures.push_back(*failure);
    }
    source_folders.push_back(fs::absolute(target).parent_path());
  }
  if (reports.empty()) return kFailed;

  Sources sources(source_folders);
  const bool colour =
      given.output.empty() && isatty(STDOUT_FILENO) != 0 && std::getenv("NO_COLOR") == nullptr;
  const std::string rendered =
      given.format == "sarif" ? render_sarif(reports, failures, describe_tool(options), sources)
                              : render_text(reports, sources, colour);
  if (given.output.empty()) {
    std::cout << rendered;
  } else {
    write_file(given.output, rendered);
  }

  if (!failures.empty()) return kFailed;
  const Level failing = given.fail_on == "note"    ? Level::Note
                        : given.fail_on == "error" ? Level::Error
                                                   : Level::Warning;
  for (const Report& report : reports) {
    if (!report.findings.empty() && report.findings.front().level >= failing) return kFindings;
  }
  return kClean;
}

int run_inspect(const Arguments& given, const PythonHost& python) {
  const CheckOptions options = options_of(given);
  const std::string& target = given.targets.front();
  const auto show = [&] {
    std::cout << (given.show_ir ? print_ir : list_tensors)(open_target(target, python), options);
  };
  return for_target(target, given.timeout, show) ? kFailed : kClean;
}

int run_explain(const std::string& name) {
  const auto rules = name.empty() ? all_rules() : choose_rules({name}, {});
  for (const Rule* rule : rules) {
    const RuleInfo& info = rule->info;
    std::cout << (rules.size() == 1 ? format("# {0} ({1})\n\n{2}\n\n{3}\n", info.name,
                                             name_of(info.level), info.summary, info.help)
                                    : format("{0,-28}{1}\n", info.name, info.summary));
  }
  return kClean;
}

int run(std::vector<std::string> arguments, const PythonHost& python) {
  CLI::App app("Finds NaN sources, weights that never train and tensors that stay on the CPU.",
               "torchvet");
  app.set_version_flag("--version", "torchvet " + describe_tool({}).version);
  app.require_subcommand(1);
  Arguments given;

  CLI::App& check =
      *app.add_subcommand("check", "Analyse models, rerun them to confirm, and report");
  check
      .add_option("TARGET", given.targets,
                  "TorchScript or torch.export archives, or file.py:function")
      ->required()
      ->type_name("");
  add_model_options(check, given);
  add_check_options(check, given);
  CLI::App& inspect = *app.add_subcommand("inspect", "List a model's tensors, or print its graph");
  inspect
      .add_option("TARGET", given.targets,
                  "A TorchScript or torch.export archive, or file.py:function")
      ->required()
      ->expected(1)
      ->type_name("");
  inspect.add_flag("--ir", given.show_ir, "Print the graph with each value's range");
  add_model_options(inspect, given);
  const CLI::App& devices =
      *app.add_subcommand("devices", "List devices, their memory and library versions");
  app.add_subcommand("explain", "Describe a rule, or list them")
      ->add_option("RULE", given.rule)
      ->type_name("");

  try {
    std::ranges::reverse(arguments);
    app.parse(arguments);
    if (devices.parsed() || std::ranges::any_of(given.targets, names_function)) python.require();
    if (check.parsed()) return run_check(given, python);
    if (inspect.parsed()) return run_inspect(given, python);
    if (!devices.parsed()) return run_explain(given.rule);
    std::cout << python.describe_devices();
    return kClean;
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    complain(std::string(error.what()) + "; see torchvet --help");
  }
  return kFailed;
}

}  // namespace

int run_command_line(const std::vector<std::string>& arguments, const PythonHost& python) {
  int status = kFailed;
  try {
    status = run(arguments, python);
  } catch (const std::exception& error) {
    complain(error.what());
  }
  return std::cout.flush() ? status : kFailed;
}

}  // namespace torchvet

#include "driver/arguments.h"

#include <CLI/CLI.hpp>

#include "ir/error.h"

namespace torchvet {
namespace {

using Strings = std::vector<std::string>;

class Grammar {
 public:
  explicit Grammar(const std::string& version)
      : app_("Finds NaN sources, weights that never train and tensors that stay on the CPU.",
             "torchvet") {
    app_.set_version_flag("--version", "torchvet " + version);
    app_.require_subcommand(1);

    CLI::App& check = command("check", "Analyse models, rerun them to confirm, and report",
                              "TorchScript or torch.export archives, or file.py:function", -1);
    check.add_flag("--static", given_.options.is_static, "Never run the model on data");
    add_example_options(check);
    add_assumptions(check);
    add_report_options(check);

    CLI::App& instrument = command("instrument", "Write a model with checks in its graph",
                                   "A TorchScript or torch.export archive");
    instrument.add_option("-o,--output", given_.output, "Where to write it")
        ->type_name("FILE")
        ->required();
    instrument.add_flag("--all", given_.check_all,
                        "Check every result, and not only what was not proved");
    add_example_options(instrument);
    add_assumptions(instrument);

    CLI::App& run = command("run", "Run your own batches forward and backward, with checks",
                            "A TorchScript or torch.export archive");
    run.add_option("--example", given_.batches, "Batches saved by torch.save")
        ->type_name("FILE")
        ->required();
    add_assumptions(run);
    add_report_options(run);

    CLI::App& inspect = command("inspect", "List a model's tensors, or print its graph",
                                "A TorchScript or torch.export archive, or file.py:function");
    inspect.add_flag("--ir", given_.show_ir, "Print the graph with each value's range");
    add_example_options(inspect);
    add_assumptions(inspect);

    app_.add_subcommand("explain", "Describe a rule, or list them")
        ->add_option("RULE", given_.rule)
        ->type_name("");
    app_.add_subcommand("devices", "List devices, their memory and library versions");
  }

  std::optional<Arguments> parse(Strings words) {
    try {
      std::ranges::reverse(words);
      app_.parse(words);
    } catch (const CLI::Success& request) {
      app_.exit(request);
      return std::nullopt;
    } catch (const CLI::ParseError& error) {
      throw InputError(std::string(error.what()) + "; see torchvet --help");
    }
    given_.command = app_.get_subcommands().front()->get_name();
    CheckOptions& options = given_.options;
    for (const std::string& text : inputs_) {
      const auto [name, type] = parse_input(text);
      options.input_types[name] = type;
    }
    for (const std::string& text : ranges_) {
      const auto [name, range] = parse_range(text);
      options.input_ranges[name] = range;
    }
    for (const std::string& text : output_ranges_)
      options.settings.output_ranges.push_back(parse_output_range(text));
    options.settings.weights_move = weights_ == "trained";
    options.rules = choose_rules(selected_, ignored_);
    given_.failing_level = fail_on_ == "note"    ? Level::Note
                           : fail_on_ == "error" ? Level::Error
                                                 : Level::Warning;
    return given_;
  }

 private:
  CLI::App& command(const char* name, const char* purpose, const char* targets, int count = 1) {
    CLI::App& added = *app_.add_subcommand(name, purpose);
    added.add_option("TARGET", given_.targets, targets)->required()->expected(count)->type_name("");
    return added;
  }

  static CLI::Option* repeated(CLI::App& command, const char* name, Strings& values,
                               const char* form, const char* purpose) {
    return command.add_option(name, values, purpose)->type_name(form)->allow_extra_args(false);
  }

  static void choice(CLI::App& command, const char* name, std::string& value,
                     const Strings& choices, const std::string& purpose) {
    command.add_option(name, value, purpose + " [default: " + value + "]")
        ->check(CLI::IsMember(choices));
  }

  void add_example_options(CLI::App& command) {
    command
        .add_option("--example", given_.options.example_path,
                    "Inputs saved by torch.save [default: the archive's]")
        ->type_name("FILE");
    repeated(command, "--input", inputs_, "NAME=float32[8,3]", "An input by dtype and shape");
  }

  void add_assumptions(CLI::App& command) {
    repeated(command, "--range", ranges_, "NAME=LOW:HIGH", "An input's range");
    repeated(command, "--output-range", output_ranges_, "[MODULE=]LOW:HIGH",
             "A range that outputs must keep to");
    choice(command, "--weights", weights_, {"trained", "saved"},
           "Whether trainable parameters may move");
    command
        .add_option("--timeout", given_.timeout,
                    "Give up on a model after this long [default: 300]")
        ->type_name("SECONDS")
        ->check(CLI::PositiveNumber.description(""));
  }

  void add_report_options(CLI::App& command) {
    repeated(command, "--frozen", given_.options.settings.frozen, "GLOB",
             "Parameters that must not train");
    choice(command, "--device", device_, {"auto", "cpu"}, "Where archives are rerun");
    choice(command, "--format", given_.format, {"text", "sarif", "html"}, "The kind of report");
    command
        .add_option("-o,--output", given_.output,
                    "Write the report there [default: standard output]")
        ->type_name("FILE");
    command
        .add_option("--witness-dir", given_.options.witness_dir,
                    "Keep the inputs that break the model there")
        ->type_name("DIR");
    repeated(command, "--select", selected_, "RULE,...", "Only these rules or families")
        ->delimiter(',');
    repeated(command, "--ignore", ignored_, "RULE,...", "Not these rules or families")
        ->delimiter(',');
    choice(command, "--fail-on", fail_on_, {"note", "warning", "error"},
           "The lowest level that gives exit status 1");
    command
        .add_option("--source-root", given_.source_root,
                    "The folder with the model's Python files [default: .]")
        ->type_name("DIR");
  }

  CLI::App app_;
  Arguments given_;
  Strings inputs_;
  Strings ranges_;
  Strings output_ranges_;
  Strings selected_;
  Strings ignored_;
  std::string weights_ = "trained";
  std::string device_ = "auto";
  std::string fail_on_ = "warning";
};

}  // namespace

std::optional<Arguments> parse_arguments(std::vector<std::string> words,
                                         const std::string& version) {
  return Grammar(version).parse(std::move(words));
}

}  // namespace torchvet

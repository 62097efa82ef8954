#include "driver/arguments.h"

#include <CLI/CLI.hpp>

#include "driver/spelling.h"
#include "ir/error.h"
#include "ir/text.h"

namespace torchvet {
namespace {

void explain(const std::string& pattern) {
  const auto rules = pattern.empty() ? all_rules() : choose_rules({pattern}, {});
  for (const Rule* rule : rules) {
    const RuleInfo& info = rule->info;
    std::cout << (rules.size() == 1 ? format("# {0} ({1})\n\n{2}\n\n{3}\n", info.name,
                                             name_of(info.level), info.summary, info.help)
                                    : format("{0,-28}{1}\n", info.name, info.summary));
  }
}

class Grammar {
 public:
  Grammar()
      : app_("Finds NaN sources, weights that never train and tensors that stay on the CPU.",
             "torchvet") {
    app_.set_version_flag("--version", "torchvet " + describe_tool({}).version);
    app_.require_subcommand(1);

    CLI::App& check =
        *app_.add_subcommand("check", "Analyse models, rerun them to confirm, and report");
    check
        .add_option("TARGET", given_.targets,
                    "TorchScript or torch.export archives, folders of them, or file.py:function "
                    "[default: the settings file's targets]")
        ->type_name("");
    add_options(check, Option::Check);

    CLI::App& instrument = command("instrument", "Write a model with checks in its graph",
                                   "A TorchScript or torch.export archive");
    instrument.add_option("-o,--output", given_.destination, "Where to write it")
        ->type_name("FILE")
        ->required();
    instrument.add_flag("--all", given_.check_all,
                        "Check every result, and not only what was not proved");
    add_options(instrument, Option::Instrument);

    CLI::App& run = command("run", "Run your own batches forward and backward, with checks",
                            "A TorchScript or torch.export archive");
    run.add_option("--example", given_.batches, "Batches saved by torch.save")
        ->type_name("FILE")
        ->required();
    add_options(run, Option::Run);

    CLI::App& inspect = command("inspect", "List a model's tensors, or print its graph",
                                "A TorchScript or torch.export archive, or file.py:function");
    inspect.add_flag("--ir", given_.show_ir, "Print the graph with each value's range");
    add_options(inspect, Option::Inspect);

    app_.add_subcommand("explain", "Describe a rule, or list them")
        ->add_option("RULE", rule_)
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
      throw InputError(misspelling().value_or(std::string(error.what()) + "; see torchvet --help"));
    }
    given_.command = app_.get_subcommands().front()->get_name();
    if (given_.command != "explain") return given_;
    explain(rule_);
    return std::nullopt;
  }

 private:
  std::optional<std::string> misspelling() const {
    const bool has_command = !app_.get_subcommands().empty();
    const CLI::App& app = has_command ? *app_.get_subcommands().front() : app_;
    Strings known;
    for (const CLI::App* command : app.get_subcommands({})) known.push_back(command->get_name());
    for (const CLI::Option* option : app.get_options()) {
      for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
    }
    for (const std::string& word : app.remaining()) {
      const bool is_option = word.starts_with("--") && word != "--";
      if (has_command && !is_option) continue;
      const std::string typed = word.substr(0, word.find('='));
      return format("there is no {0} `{1}`{2}; did you mean {3}?", is_option ? "option" : "command",
                    typed, has_command ? " for " + app.get_name() : "", nearest(typed, known));
    }
    return std::nullopt;
  }

  CLI::App& command(const char* name, const char* purpose, const char* target) {
    CLI::App& added = *app_.add_subcommand(name, purpose);
    added.add_option("TARGET", given_.targets, target)->required()->expected(1)->type_name("");
    return added;
  }

  void add_options(CLI::App& command, Option::Place place) {
    for (const Option& option : all_options()) {
      if ((option.places & place) != 0) add(command, option);
    }
    const auto use = [this](const std::string& path) { given_.config = path; };
    command
        .add_option_function<std::string>(
            "--config", use, "The settings [default: the nearest torchvet.toml or pyproject.toml]")
        ->type_name("FILE");
    command.add_flag_callback("--no-config", [use] { use(""); }, "Read no settings file");
  }

  void add(CLI::App& command, const Option& option) {
    const std::string name = option.name;
    const std::string spelled = (name == "output" ? "-o,--"
                                 : name == "jobs" ? "-j,--"
                                                  : "--") +
                                name;
    const auto keep = [this, name](const Strings& values) { given_.options[name] = values; };
    if (option.kind == Option::Flag) {
      const bool can_be_preset = (option.places & Option::File) != 0;
      command.add_flag_function(
          can_be_preset ? spelled + ",!--no-" + name : spelled,
          [keep](int64_t count) { keep({count > 0 ? "true" : "false"}); }, option.purpose);
    } else if (option.takes_several()) {
      command.add_option_function<Strings>(spelled, keep, option.purpose)
          ->type_name(option.form)
          ->allow_extra_args(false);
    } else {
      command
          .add_option_function<std::string>(
              spelled, [keep](const std::string& value) { keep({value}); }, option.purpose)
          ->type_name(option.form);
    }
  }

  CLI::App app_;
  Arguments given_;
  std::string rule_;
};

}  // namespace

std::optional<Arguments> parse_arguments(Strings words) {
  return Grammar().parse(std::move(words));
}

}  // namespace torchvet

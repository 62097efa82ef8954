#include "driver/option_table.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Path.h>

#include <algorithm>

#include "driver/spelling.h"
#include "ir/error.h"
#include "ir/text.h"

namespace torchvet {
namespace {

using enum Option::Kind;
using enum Option::Place;

constexpr unsigned kReporting = Check | Run;
constexpr unsigned kAnalysing = kReporting | Instrument | Inspect;
constexpr unsigned kPerModel = File | ModelSection;

unsigned count_of(const char* name, const Strings& values) {
  unsigned count = 0;
  if (!llvm::to_integer(values[0], count, 10) || count == 0)
    throw InputError(format("--{0} {1} is no whole number above 0", name, values[0]));
  return count;
}

void choose_output_ranges(Choices& to, const Strings& values) {
  std::vector<OutputRange> given;
  for (const std::string& text : values) given.push_back(parse_output_range(text));
  std::vector<OutputRange>& ranges = to.check.settings.output_ranges;
  for (const OutputRange& range : given)
    std::erase_if(ranges, [&](const auto& old) { return old.module_path == range.module_path; });
  llvm::append_range(ranges, given);
}

// A layer's options are applied in this order, so one that undoes another stands before it.
constexpr Option kOptions[] = {
    {"static", Flag, Check | kPerModel, "", "Never run the model on data",
     [](Choices& to, const Strings& values) { to.check.is_static = values[0] == "true"; }},
    {"example", Path, Check | Instrument | Inspect | kPerModel, "FILE",
     "Inputs saved by torch.save [default: the archive's]",
     [](Choices& to, const Strings& values) {
       to.check.example_path = values[0];
       to.check.input_types.clear();
     }},
    {"input", Table, Check | Instrument | Inspect | kPerModel, "NAME=float32[8,3]",
     "An input by dtype and shape",
     [](Choices& to, const Strings& values) {
       for (const std::string& text : values) {
         const auto [name, type] = parse_input(text);
         to.check.input_types[name] = type;
       }
     }},
    {"range", Table, kAnalysing | kPerModel, "NAME=LOW:HIGH", "An input's range",
     [](Choices& to, const Strings& values) {
       for (const std::string& text : values) {
         const auto [name, range] = parse_range(text);
         to.check.input_ranges[name] = range;
       }
     }},
    {"output-range", Table, kAnalysing | kPerModel, "[MODULE=]LOW:HIGH",
     "A range that outputs must keep to", choose_output_ranges},
    {"weights", Choice, kAnalysing | kPerModel, "trained|saved",
     "Whether trainable parameters may move [default: trained]",
     [](Choices& to, const Strings& values) {
       to.check.settings.weights_move = values[0] == "trained";
     }},
    {"frozen", List, kReporting | kPerModel, "GLOB", "Parameters that must not train",
     [](Choices& to, const Strings& values) { to.check.settings.frozen = values; }},
    {"device", Value, kReporting | kPerModel, "auto|cpu|cuda[:N]|mps",
     "Where archives are rerun [default: auto]",
     [](Choices& to, const Strings& values) { to.check.device = values[0]; }},
    {"select", Names, kReporting | kPerModel, "RULE,...", "Only these rules or families",
     [](Choices& to, const Strings& values) {
       to.selected = values;
       to.ignored.clear();
     }},
    {"ignore", Names, kReporting | kPerModel, "RULE,...", "Not these rules or families",
     [](Choices& to, const Strings& values) { llvm::append_range(to.ignored, values); }},
    {"fail-on", Choice, kReporting | kPerModel, "note|warning|error",
     "The lowest level that gives exit status 1 [default: warning]",
     [](Choices& to, const Strings& values) {
       for (const Level level : {Level::Note, Level::Warning, Level::Error}) {
         if (name_of(level) == values[0]) to.failing_level = level;
       }
     }},
    {"baseline", Path, kReporting | File, "FILE", "Findings that are known, and do not count",
     [](Choices& to, const Strings& values) { to.baseline = values[0]; }},
    {"update-baseline", Flag, kReporting, "", "Write this check's findings to the baseline",
     [](Choices& to, const Strings& values) { to.update_baseline = values[0] == "true"; }},
    {"format", Choice, kReporting | File, "text|sarif|html",
     "The kind of report [default: by the output's extension, else text]",
     [](Choices& to, const Strings& values) {
       // A file that was named for one kind of report does not get another.
       if (to.report_format() != values[0]) to.output.clear();
       to.format = values[0];
     }},
    {"output", Path, kReporting | File, "FILE", "Write the report there [default: standard output]",
     [](Choices& to, const Strings& values) { to.output = values[0]; }},
    {"witness-dir", Path, kReporting | kPerModel, "DIR",
     "Keep the inputs that break the model there",
     [](Choices& to, const Strings& values) { to.check.witness_dir = values[0]; }},
    {"source-root", Path, kReporting | File, "DIR",
     "The folder with the model's Python files [default: .]",
     [](Choices& to, const Strings& values) { to.source_root = values[0]; }},
    {"timeout", Value, kAnalysing | kPerModel, "SECONDS",
     "Give up on a model after this long [default: 300]",
     [](Choices& to, const Strings& values) { to.timeout = count_of("timeout", values); }},
    {"jobs", Value, Check | File, "N",
     "How many models to check at once [default: one for each core, up to 8]",
     [](Choices& to, const Strings& values) { to.jobs = count_of("jobs", values); }},
};

Strings split(const Strings& texts, char separator) {
  Strings parts;
  for (const std::string& text : texts) {
    for (const llvm::StringRef part : llvm::split(text, separator)) {
      if (!part.trim().empty()) parts.push_back(part.trim().str());
    }
  }
  return parts;
}

void apply(const Option& option, Strings values, Choices& choices) {
  if (option.kind == Flag || option.kind == Choice) {
    values[0] = llvm::StringRef(values[0]).trim().lower();
    const Strings words = split({option.kind == Flag ? "true|false" : option.form}, '|');
    if (!std::ranges::contains(words, values[0])) {
      throw InputError(format("--{0} cannot be `{1}`; did you mean {2}? It takes {3}", option.name,
                              values[0], nearest(values[0], words), llvm::join(words, ", ")));
    }
  }
  option.apply(choices, option.kind == Names ? split(values, ',') : values);
}

}  // namespace

std::string format_for(const std::string& path) {
  const std::string extension = llvm::sys::path::extension(path).lower();
  if (has_word(".sarif .json", extension)) return "sarif";
  return has_word(".html .htm", extension) ? "html" : "text";
}

std::string Choices::report_format() const { return format.empty() ? format_for(output) : format; }

std::span<const Option> all_options() { return kOptions; }

void apply(const Layer& layer, Choices& choices, const char* prefix) {
  try {
    for (const Option& option : kOptions) {
      const auto given = layer.find(option.name);
      if (given != layer.end()) apply(option, given->second, choices);
    }
  } catch (const InputError& error) {
    llvm::StringRef message = error.what();
    if (!message.consume_front("--")) throw;
    throw InputError(prefix + message.str());
  }
  choices.check.rules = choose_rules(choices.selected, choices.ignored);
}

}  // namespace torchvet

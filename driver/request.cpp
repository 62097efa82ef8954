#include "driver/request.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringSet.h>

#include "driver/spelling.h"
#include "driver/targets.h"
#include "ir/error.h"
#include "ir/text.h"

namespace torchvet {
namespace {

namespace fs = std::filesystem;

bool is_folder(const std::string& target) {
  std::error_code unreadable;
  return fs::is_directory(target, unreadable);
}

/// As a shell would: a pattern that matches nothing stays, and is then reported as missing.
Strings expanded(const Strings& patterns) {
  Strings paths;
  for (const std::string& pattern : patterns) {
    const Strings matches = files_matching(pattern);
    llvm::append_range(paths, matches.empty() ? Strings{pattern} : matches);
  }
  return paths;
}

}  // namespace

Request::Request(Arguments typed)
    : given(std::move(typed)),
      configuration(given.options, given.command == "devices" ? "" : given.config, "--"),
      targets_(given.targets.empty() ? expanded(configuration.file().targets) : given.targets) {
  if (targets_.empty() && given.command == "check")
    throw InputError("there is nothing to check; name a model, or set `targets` in torchvet.toml");
  if ((given.command == "run" || given.command == "instrument") && needs_python()) {
    throw InputError(
        format("{0} takes an archive; save the model with torch.export.save or torch.jit.save",
               given.command));
  }
}

bool Request::needs_python() const {
  return given.command == "devices" || llvm::any_of(targets_, names_function);
}

Strings Request::models_of(const std::string& target) const {
  const bool is_searched = given.command == "check" && is_folder(target);
  Strings models = is_searched ? archives_in(target) : Strings{target};
  if (!is_searched && !given.targets.empty()) return models;
  const SettingsFile& file = configuration.file();
  for (const std::string& pattern : file.excluded) {
    // A folder that is named on the command line is searched in spite of the settings.
    if (!given.targets.empty() && file.matches(pattern, target)) continue;
    std::erase_if(models, [&](const std::string& model) { return file.matches(pattern, model); });
  }
  return models;
}

std::vector<Job> Request::jobs() const {
  std::vector<Job> all;
  llvm::StringSet<> seen;
  for (const std::string& target : targets_) {
    try {
      for (const std::string& model : models_of(target)) {
        if (!seen.insert(name_within(".", model)).second) continue;
        const bool has_example = names_function(model) || !given.batches.empty();
        all.push_back({model, configuration.for_model(model, has_example)});
        // The settings' `static` is for `check`.
        if (given.command == "run") all.back().choices.check.is_static = false;
      }
    } catch (const InputError& error) {
      all.push_back({target, configuration.common(), error.what()});
    }
  }
  if (all.empty()) {
    throw InputError(format("there is nothing to check, since `exclude` in {0} names every model",
                            configuration.file().path.string()));
  }
  refuse_overwriting(all);
  return all;
}

void Request::refuse_overwriting(const std::vector<Job>& jobs) const {
  const Choices& common = configuration.common();
  Strings read = given.batches;
  read.insert(read.end(), {configuration.file().path, common.baseline});
  for (const Job& job : jobs)
    read.insert(read.end(), {file_of(job.target), job.choices.check.example_path});
  const std::string& written = given.command == "instrument" ? given.destination : common.output;
  for (const std::string& path : read) {
    std::error_code absent;
    if (!path.empty() && (path == written || fs::equivalent(path, written, absent)))
      throw InputError(format("--output would overwrite {0}; name another file", path));
  }
}

Strings Request::idle_sections(const std::vector<Job>& jobs) const {
  const SettingsFile& file = configuration.file();
  Strings names;
  for (const Job& job : jobs) names.push_back(name_within(file.folder(), job.target));
  Strings warnings;
  for (const SettingsFile::Section& section : file.sections) {
    // A plain word may be the name of a model that is checked from Python.
    const bool is_path = section.pattern.find_first_of("./:") != std::string::npos;
    const auto fits = [&](const Job& job) { return file.matches(section.pattern, job.target); };
    std::error_code absent;
    if (given.targets.empty() && is_path && llvm::none_of(jobs, fits) &&
        !fs::exists(file.folder() / section.pattern, absent)) {
      warnings.push_back(format("{0}:{1}: `{2}` is none of the targets; did you mean {3}?",
                                file.path.string(), section.line, section.pattern,
                                nearest(section.pattern, names)));
    }
  }
  return warnings;
}

}  // namespace torchvet

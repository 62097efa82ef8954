#include "driver/configuration.h"

#include <llvm/ADT/STLExtras.h>

#include "ir/error.h"
#include "ir/text.h"

namespace torchvet {

Configuration::Configuration(Layer given, const std::optional<std::string>& config,
                             const char* prefix)
    : file_(load_settings(config)),
      given_(std::move(given)),
      prefix_(prefix),
      common_(choose({&file_.options}, false)) {
  if (common_.update_baseline && common_.baseline.empty())
    throw InputError(std::string("there is no baseline to update; name a file for it with ") +
                     prefix + "baseline");
}

Choices Configuration::for_model(const std::string& target, bool has_example) const {
  std::vector<const Layer*> layers{&file_.options};
  for (const SettingsFile::Section& section : file_.sections) {
    if (file_.matches(section.pattern, target)) layers.push_back(&section.options);
  }
  return choose(layers, has_example);
}

std::string Configuration::with_origin(const std::string& complaint) const {
  const std::string option = llvm::StringRef(complaint).ltrim('-').split(' ').first.str();
  const auto gives_it = [&](const Layer& layer) {
    return layer.contains(option) && !layer.at(option).empty();
  };
  const auto section_gives_it = [&](const auto& section) { return gives_it(section.options); };
  const bool is_from_file = !gives_it(given_) && (gives_it(file_.options) ||
                                                  llvm::any_of(file_.sections, section_gives_it));
  return is_from_file ? format("{0} (it is set in {1})", complaint, file_.path.string())
                      : complaint;
}

Choices Configuration::choose(const std::vector<const Layer*>& from_file, bool has_example) const {
  Choices choices;
  if (!file_.folder().empty()) choices.source_root = file_.folder();
  for (const Layer* layer : from_file) apply(*layer, choices);
  if (has_example) apply({{"example", {""}}}, choices);
  apply(given_, choices, prefix_);
  return choices;
}

}  // namespace torchvet

#pragma once

#include <optional>
#include <string>

#include "driver/option_table.h"
#include "driver/settings_file.h"

namespace torchvet {

/// The settings file with the options of one call over it.
class Configuration {
 public:
  /// `config` is as for `load_settings`, and `prefix` as for `apply`. Throws InputError.
  Configuration(Layer given, const std::optional<std::string>& config, const char* prefix);

  const SettingsFile& file() const { return file_; }
  /// What holds for the call as a whole.
  const Choices& common() const { return common_; }
  /// A model that has its own example takes none from the settings file.
  Choices for_model(const std::string& target, bool has_example) const;

  /// Adds the file's name to a model's complaint about an option that only the file gives.
  std::string with_origin(const std::string& complaint) const;

 private:
  Choices choose(const std::vector<const Layer*>& from_file, bool has_example) const;

  SettingsFile file_;
  Layer given_;
  const char* prefix_;
  Choices common_;
};

}  // namespace torchvet

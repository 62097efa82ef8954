#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "driver/option_table.h"

namespace torchvet {

/// `torchvet.toml`, or `[tool.torchvet]` in `pyproject.toml`. Its paths are as seen from the
/// working directory.
struct SettingsFile {
  /// The settings of the models whose names match a pattern.
  struct Section {
    std::string pattern;
    unsigned line;
    Layer options;
  };

  std::filesystem::path path;  ///< Empty if there is no file.
  Strings targets;
  Strings excluded;
  Layer options;
  std::vector<Section> sections;  ///< In the order of the file.

  std::filesystem::path folder() const { return path.parent_path(); }
  /// Whether a pattern of the file names the target, or a folder above it.
  bool matches(const std::string& pattern, const std::string& target) const;
};

/// Reads the named file, none for an empty name, or else the nearest one from the working directory
/// up to the root of its repository. Throws InputError, whose message has the file and line.
SettingsFile load_settings(const std::optional<std::string>& named);

}  // namespace torchvet

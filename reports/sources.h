#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "ir/location.h"

namespace torchvet {

/// Finds the text of source lines, and how to name their files.
///
/// An archive chooses the paths in it and is not trusted, so only Python files below the given
/// folders are read.
class Sources {
 public:
  /// Paths are shown relative to the first folder.
  explicit Sources(const std::vector<std::filesystem::path>& folders);

  /// The archive's own copy of the line, else the file's. Empty if there is neither.
  std::string line(const Frame& frame);

  std::filesystem::path shown_path(const std::string& file) const;

 private:
  std::vector<std::filesystem::path> folders_;
  std::map<std::string, std::vector<std::string>> files_;
};

/// Valid UTF-8, with each invalid byte replaced.
std::string as_utf8(std::string_view text);

}  // namespace torchvet

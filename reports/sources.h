#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "ir/location.h"

namespace torchvet {

/// A source line, and the bytes of it that a frame points to.
struct Excerpt {
  std::string line;
  size_t begin = 0;
  size_t end = 0;
  bool is_in_file = false;  ///< The file here has that line at that number, as it is given.
};

/// Finds the text of source lines, and how to name their files.
///
/// An archive chooses the paths in it and is not trusted, so only Python files below the given
/// folders are shown. A path from another machine or checkout stands for the file below the first
/// folder that shares the longest end with it, unless that file is seen to be a different one.
class Sources {
 public:
  /// Paths are shown relative to the first folder.
  explicit Sources(const std::vector<std::filesystem::path>& folders);

  /// The archive's own copy of the line, else the file's. Empty if there is neither.
  std::string line(const Frame& frame);

  /// Without columns, the frame points to all the code of its line.
  Excerpt excerpt(const Frame& frame);

  /// The frame's file as it is here now. Empty if it cannot or may not be read.
  const std::vector<std::string>& lines(const Frame& frame);

  std::filesystem::path shown_path(const Frame& frame);

  /// Relative to the Git repository that holds the first folder, or else to that folder. Absolute
  /// for a file outside.
  std::filesystem::path repository_path(const Frame& frame);
  /// The same for a file of this machine.
  std::filesystem::path repository_path(const std::filesystem::path& local) const;

  /// Whether pip or conda installed the file, and the first folder has no source for it.
  bool is_installed(const Frame& frame);
  bool is_found(const Frame& frame) { return !file_of(frame).path.empty(); }

  /// Nobody reviews an installed library, so a finding inside one stands at the call that leads
  /// there.
  const Frame* reviewed_frame(const Location& location);

 private:
  struct File {
    std::filesystem::path path;  ///< Empty if it is not on this machine.
    std::vector<std::string> lines;
  };

  const File& file_of(const Frame& frame);
  std::filesystem::path locate(const Frame& frame) const;
  bool may_show(const std::filesystem::path& path) const;

  std::vector<std::filesystem::path> folders_;
  std::filesystem::path repository_;
  std::map<std::string, File> files_;
};

/// Valid UTF-8, with each invalid byte replaced.
std::string as_utf8(std::string_view text);

}  // namespace torchvet

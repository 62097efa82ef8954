// As much Python as it takes to tell comments from strings, and where statements end.
#pragma once

#include <llvm/ADT/StringRef.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/location.h"

namespace torchvet {

struct SourceLine {
  llvm::StringRef code;
  llvm::StringRef comment;
};

/// For a line that is known alone.
SourceLine split_line(llvm::StringRef line);

struct Statement {
  unsigned first;
  unsigned last;
  llvm::StringRef start;  ///< The code of its first line.

  size_t indent() const { return start.size() - start.ltrim().size(); }
  bool is_decorator() const { return start.ltrim().front() == '@'; }
  bool lends_comment_to_body() const;
};

/// Views the text that it is given.
struct PythonSource {
  explicit PythonSource(std::span<const std::string> text);

  std::vector<SourceLine> lines;
  std::vector<Statement> statements;
};

/// Where the frame's line stands today, since the file may be newer than the archive.
std::optional<unsigned> present_line(const Frame& frame, std::span<const std::string> lines);

}  // namespace torchvet

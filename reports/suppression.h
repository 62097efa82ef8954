#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "ir/location.h"
#include "reports/sources.h"

namespace torchvet {

/// A `# torchvet: ignore[rule, ...]` in Python source.
struct IgnoreComment {
  unsigned line = 0;
  /// The lines that it holds for: its statement or, on a line of its own, the next. That of a
  /// `def`, `class` or `with` includes the body.
  unsigned first = 0;
  unsigned last = 0;
  std::vector<std::string> rules;  ///< As typed, so some may not exist. None stands for all.
  std::string problem;             ///< Why it has no effect, if it is mistyped.
};

/// `rule_names` tell rules that lack their brackets from a reason.
std::vector<IgnoreComment> find_ignore_comments(std::span<const std::string> lines,
                                                std::span<const std::string> rule_names);

/// The comments of the files that findings point into.
class IgnoreComments {
 public:
  IgnoreComments(Sources& sources, std::vector<std::string> rule_names)
      : sources_(sources), rule_names_(std::move(rule_names)) {}

  /// Those on the user's line. Where that is in an installed package, also those on the lines that
  /// call it, up to the first that the user can edit.
  std::vector<IgnoreComment> at(const Location& location);

  /// All that were read, by the file's name in its frames.
  const std::map<std::string, std::vector<IgnoreComment>>& by_file() const { return by_file_; }

 private:
  std::vector<IgnoreComment> at(const Frame& frame);

  Sources& sources_;
  std::vector<std::string> rule_names_;
  std::map<std::string, std::vector<IgnoreComment>> by_file_;
};

}  // namespace torchvet

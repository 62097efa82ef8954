#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "passes/finding.h"
#include "reports/sources.h"

namespace torchvet {

/// The findings that a team knows of, by model. docs/code-review.md gives the stored format.
class Baseline {
 public:
  struct Entry {
    std::string file;
    std::string rule;
    std::string fingerprint;
    std::string level;
    std::string message;
    std::vector<std::string> tensors;

    auto operator<=>(const Entry&) const = default;
  };

  Baseline() = default;
  /// Reads what `text()` wrote. Throws InputError.
  explicit Baseline(std::string_view stored);

  /// Sorted, and without line numbers, so that it changes only when the findings do.
  std::string text() const;

  static std::vector<Entry> entries_of(const Report& report, Sources& sources);

  /// Replaces what is known of the model under the rules that were checked, and keeps the rest.
  void record(const std::string& model, std::vector<Entry> entries,
              std::span<const RuleInfo* const> checked);

  /// Takes the known findings out of the report, and counts them. A model that is not listed, as
  /// after a change of name, is held against the findings of all.
  void remove_known(const std::string& model, Report& report, Sources& sources) const;

 private:
  std::map<std::string, std::vector<Entry>> models_;
};

}  // namespace torchvet

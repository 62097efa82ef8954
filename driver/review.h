#pragma once

#include <functional>
#include <string>
#include <vector>

#include "driver/option_table.h"
#include "reports/baseline.h"
#include "reports/sources.h"

namespace torchvet {

/// Decides which findings count, by the ignore comments and the baseline.
class Review {
 public:
  /// Reads the baseline, so that a bad one is refused before any check. Throws InputError.
  Review(const Choices& common, const Strings& targets);

  /// Takes the findings that do not count out of the report.
  void sift(Report& report, const Choices& choices, bool is_live);

  /// Writes the baseline, if it is to be updated. Throws InputError.
  void save() const;

  Sources& sources() { return sources_; }

 private:
  void obey_comments(Report& report, bool is_live);
  Baseline read_baseline() const;

  std::string path_;
  bool updates_;
  Sources sources_;
  Baseline baseline_;
  std::vector<std::function<void(Baseline&)>> changes_;
};

}  // namespace torchvet

#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ir/location.h"

namespace torchvet {

struct GraphSlice;
struct TensorCensus;

enum class Level : uint8_t { Note, Warning, Error };

enum class Verdict : uint8_t {
  Certain,      ///< Follows from the graph on every run.
  Confirmed,    ///< A rerun showed it.
  Possible,     ///< Not proved safe, and nothing was run.
  Unconfirmed,  ///< Not proved safe, and no rerun showed it.
};

std::string_view name_of(Level level);
std::string_view name_of(Verdict verdict);

/// A rule as users read about it, in `explain` and in SARIF.
struct RuleInfo {
  std::string_view name;
  Level level;  ///< Of a finding that is certain.
  std::string_view summary;
  std::string_view help;  ///< Markdown.
};

/// A remark on another line.
struct Label {
  Location location;
  std::string text;
};

struct Finding {
  const RuleInfo* rule = nullptr;
  Verdict verdict = Verdict::Certain;
  Level level = Level::Error;
  std::string message;
  Location location;
  std::vector<Label> labels;         ///< In the order that the model runs them.
  std::vector<std::string> tensors;  ///< The module tensors that it is about.
  std::vector<std::string> notes;
  std::string fix;
  bool fix_is_proved = false;
  std::string evidence;  ///< What the reruns showed.
  size_t runs = 0;       ///< How many reruns it took to confirm a numeric finding.
  std::string witness;   ///< The path of the saved witness.
  std::shared_ptr<const GraphSlice> slice;  ///< The operations that lead to it. May be null.
};

/// What a check did and did not cover.
struct Coverage {
  size_t risky_operations = 0;
  size_t proved_safe = 0;
  std::vector<std::string> unmodelled_operators;
};

/// The result of checking one model.
struct Report {
  std::string target;
  std::vector<Finding> findings;
  Coverage coverage;
  std::vector<std::string> assumptions;
  std::vector<std::string> notices;            ///< What could not be done, and why.
  std::shared_ptr<const TensorCensus> census;  ///< The model's tensors. May be null.
  size_t in_baseline = 0;                      ///< Findings that were left out as known.
  size_t ignored_by_comment = 0;
};

}  // namespace torchvet

#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "ir/type.h"
#include "passes/rule.h"
#include "passes/settings.h"
#include "reports/sarif.h"

namespace torchvet {

struct InputOptions;

/// What one check is to do.
struct CheckOptions {
  std::string example_path;
  /// Reads the example in its place. Its type stays out of this header, which has no LibTorch.
  std::function<void(InputOptions&)> give_example;
  std::map<std::string, Type> input_types;
  std::map<std::string, Interval> input_ranges;
  Settings settings;
  std::vector<const Rule*> rules = all_rules();
  bool is_static = false;
  std::string witness_dir;
  std::optional<std::string> device;  ///< Where an archive is rerun; `auto` if not given.
  /// Is set by Ctrl-C. The search then ends, and what is known is reported.
  const std::atomic<bool>* interrupted = nullptr;
  std::function<void(const std::string&)> show_progress;
  /// No rerun starts after this.
  std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::time_point::max();
};

/// These read an option as the command line spells it, and throw InputError.
/// `NAME=float32[8,3]`
std::pair<std::string, Type> parse_input(const std::string& text);
/// `NAME=LOW:HIGH`
std::pair<std::string, Interval> parse_range(const std::string& text);
/// `[MODULE=]LOW:HIGH`
OutputRange parse_output_range(const std::string& text);
/// Each pattern is a rule or a family, such as `nan`. Without `selected`, all are.
std::vector<const Rule*> choose_rules(const std::vector<std::string>& selected,
                                      const std::vector<std::string>& ignored);
bool names_rule(const std::string& pattern, const RuleInfo& rule);

/// With each of the options' rules once, in their usual order.
Tool describe_tool(const CheckOptions& options);

}  // namespace torchvet

#include "driver/options.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <algorithm>

#include "driver/spelling.h"
#include "ir/error.h"
#include "ir/parser.h"
#include "ir/text.h"

namespace torchvet {
namespace {

Interval parse_ends(llvm::StringRef ends, const std::string& option, const char* form) {
  const auto [low, high] = ends.split(':');
  Interval interval;
  if (!llvm::to_float(low.trim(), interval.low) || !llvm::to_float(high.trim(), interval.high) ||
      low.trim().empty() || high.trim().empty()) {
    throw InputError(format("{0} is not of the form {1}", option, form));
  }
  if (interval.empty()) throw InputError(format("{0} is empty; give the lower end first", option));
  return interval;
}

void require_rule(const std::string& pattern) {
  std::vector<std::string> names;
  for (const Rule* rule : all_rules()) {
    if (names_rule(pattern, rule->info)) return;
    names.emplace_back(rule->info.name);
    names.push_back(llvm::StringRef(rule->info.name).split('/').first.str());
  }
  throw InputError(format("there is no rule `{0}`; did you mean {1}? `torchvet explain` lists them",
                          pattern, nearest(pattern, names)));
}

}  // namespace

std::pair<std::string, Type> parse_input(const std::string& text) {
  const auto [name, spelled] = llvm::StringRef(text).rsplit('=');
  std::string problem = "it needs a name, a dtype and sizes";
  try {
    llvm::StringRef rest = spelled.trim();
    rest.consume_front("torch.");
    const Type type = parse_type(rest);
    if (!name.empty() && type.is_tensor() && type.dtype != DType::Unknown && type.count() >= 0) {
      return {name.trim().str(), type};
    }
  } catch (const InputError& error) {
    if (!spelled.empty()) problem = error.what();
  }
  throw InputError(format("--input {0}: {1}; write it as x=float32[8,3,224,224]", text, problem));
}

std::pair<std::string, Interval> parse_range(const std::string& text) {
  const auto [name, ends] = llvm::StringRef(text).rsplit('=');
  return {name.trim().str(), parse_ends(ends, "--range " + text, "NAME=LOW:HIGH, such as x=0:1")};
}

OutputRange parse_output_range(const std::string& text) {
  const size_t equals = text.rfind('=');
  const std::string module =
      equals == std::string::npos ? "" : llvm::StringRef(text).take_front(equals).trim().str();
  return {module, parse_ends(text.substr(equals + 1), "--output-range " + text,
                             "[MODULE=]LOW:HIGH, such as 0:1")};
}

std::vector<const Rule*> choose_rules(const std::vector<std::string>& selected,
                                      const std::vector<std::string>& ignored) {
  llvm::for_each(selected, require_rule);
  llvm::for_each(ignored, require_rule);
  std::vector<const Rule*> chosen;
  for (const Rule* rule : all_rules()) {
    const auto names_it = [&](const std::string& pattern) {
      return names_rule(pattern, rule->info);
    };
    if ((selected.empty() || llvm::any_of(selected, names_it)) && llvm::none_of(ignored, names_it))
      chosen.push_back(rule);
  }
  return chosen;
}

bool names_rule(const std::string& pattern, const RuleInfo& rule) {
  return rule.name == pattern ||
         rule.name.starts_with(llvm::StringRef(pattern).rtrim("/*").str() + "/");
}

Tool describe_tool(const CheckOptions& options) {
  Tool tool{TORCHVET_VERSION};
  for (const Rule* rule : all_rules()) {
    if (std::ranges::contains(options.rules, rule)) tool.rules.push_back(&rule->info);
  }
  return tool;
}

}  // namespace torchvet

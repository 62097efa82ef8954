#include "reports/fingerprint.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/SHA256.h>

#include <algorithm>
#include <numeric>

namespace torchvet {
namespace {

constexpr size_t kHashBytes = 8;

/// Without what formatters change: spaces, the kind of quotes, and the comment.
std::string bare_code(std::string_view line) {
  std::string code;
  char quote = 0;
  bool is_escaped = false;
  for (const char c : line) {
    if (c == '#' && quote == 0) break;
    const bool is_quote = c == '"' || c == '\'';
    if (is_quote && !is_escaped && (quote == 0 || quote == c)) quote = quote == 0 ? c : '\0';
    is_escaped = c == '\\' && !is_escaped;
    if (!llvm::isSpace(c)) code += is_quote ? '"' : c;
  }
  return code;
}

/// The archive may come from Windows, whose style takes both separators.
std::string file_name(const std::string& path) {
  return llvm::sys::path::filename(path, llvm::sys::path::Style::windows).str();
}

/// The user's names, which a message puts in backticks. Its wording and numbers may change.
std::vector<std::string> names_in(llvm::StringRef message) {
  std::vector<std::string> names;
  for (auto rest = message.split('`').second; !rest.empty();) {
    const auto [name, after] = rest.split('`');
    names.push_back(name.str());
    rest = after.split('`').second;
  }
  return names;
}

std::string hash_of(const Finding& finding, const Report& report, Sources& sources) {
  std::vector<std::string> parts{std::string(finding.rule->name)};
  if (const Frame* frame = finding.location.user_frame()) {
    parts.insert(parts.end(),
                 {file_name(frame->file), frame->function, bare_code(sources.line(*frame))});
  } else {
    parts.push_back(file_name(report.target));
  }
  std::vector<std::string> names =
      finding.tensors.empty() ? names_in(finding.message) : finding.tensors;
  std::ranges::sort(names);
  llvm::append_range(parts, names);
  const auto hash = llvm::SHA256::hash(llvm::arrayRefFromStringRef(llvm::join(parts, "\n")));
  return llvm::toHex(llvm::ArrayRef<uint8_t>(hash.data(), kHashBytes), true);
}

}  // namespace

std::vector<std::string> fingerprints(const Report& report, Sources& sources) {
  // A report's own order is by level, which a rerun can change.
  std::vector<size_t> order(report.findings.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t index) {
    const Frame* frame = report.findings[index].location.user_frame();
    using Place = std::tuple<std::string_view, unsigned, unsigned>;
    return frame == nullptr ? Place() : Place(frame->file, frame->line, frame->column);
  });

  std::vector<std::string> result(order.size());
  llvm::StringMap<size_t> seen;
  for (const size_t index : order) {
    const std::string hash = hash_of(report.findings[index], report, sources);
    result[index] = hash + ":" + std::to_string(++seen[hash]);
  }
  return result;
}

}  // namespace torchvet

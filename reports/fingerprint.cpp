#include "reports/fingerprint.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/SHA256.h>

#include <algorithm>
#include <numeric>

#include "reports/python_source.h"

namespace torchvet {
namespace {

constexpr size_t kHashBytes = 8;

/// All of the frame's statement if the source has it, and else its line. No comments.
std::string statement_at(const Frame& frame, Sources& sources) {
  const std::vector<std::string>& lines = sources.lines(frame);
  const PythonSource source(lines);
  const unsigned line = present_line(frame, lines).value_or(0);
  const auto found = std::ranges::lower_bound(source.statements, line, {}, &Statement::last);
  if (found == source.statements.end() || found->first > line)
    return split_line(sources.line(frame)).code.str();
  std::string code;
  for (unsigned part = found->first; part <= found->last; ++part)
    code += source.lines[part - 1].code;
  return code;
}

/// Without what formatters change: spaces, the kind of quotes, parentheses and commas.
std::string bare(std::string code) {
  std::erase_if(code,
                [](char c) { return llvm::isSpace(c) || llvm::StringRef("(),\\").contains(c); });
  std::ranges::replace(code, '\'', '"');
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
  const auto add = [&](const Frame& frame) {
    parts.insert(parts.end(),
                 {file_name(frame.file), frame.function, bare(statement_at(frame, sources))});
  };
  const Frame* frame = finding.location.user_frame();
  if (frame == nullptr) {
    parts.push_back(file_name(report.target));
  } else if (frame->asks_for_check) {
    parts.push_back(finding.location.module_path);
  } else {
    add(*frame);
    const Frame* call = sources.reviewed_frame(finding.location);
    if (call != frame && !call->asks_for_check) add(*call);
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

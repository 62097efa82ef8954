#include "reports/suppression.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <optional>

#include "ir/text.h"
#include "reports/python_source.h"

namespace torchvet {
namespace {

using llvm::StringRef;

constexpr llvm::StringLiteral kTool = "torchvet";
constexpr const char* kForm = "`# torchvet: ignore[RULE, ...]`";

StringRef take_word(StringRef& text, StringRef also) {
  const StringRef word =
      text.take_while([&](char c) { return llvm::isAlnum(c) || also.contains(c); });
  text = text.drop_front(word.size());
  return word;
}

bool looks_like_rule(StringRef word, std::span<const std::string> rule_names) {
  return word.contains('/') || llvm::any_of(rule_names, [&](StringRef name) {
           const auto [family, own] = name.split('/');
           return word.equals_insensitive(family) || (own.contains('-') && word == own);
         });
}

/// Reads what follows `ignore`.
void read_rules(StringRef text, std::span<const std::string> rule_names, IgnoreComment& comment) {
  text = text.ltrim(" \t:");
  const bool is_list = text.take_front() == "[" || text.take_front() == "=";
  text = text.ltrim(" \t=").split('#').first;
  if (text.consume_front("[")) {
    llvm::SmallVector<StringRef> words;
    llvm::SplitString(text.split(']').first, words, " \t,;\"'`");
    for (const StringRef word : words) comment.rules.push_back(word.lower());
  } else {
    for (bool is_due = is_list; true; is_due = is_list && text.ltrim().take_front() == ",") {
      text = text.ltrim(" \t,({<\"'`");
      const StringRef word = take_word(text, "/*-_");
      if (word.empty() || !(is_due || looks_like_rule(word, rule_names))) break;
      comment.rules.push_back(word.lower());
    }
  }
  if (is_list && comment.rules.empty())
    comment.problem = format("it names no rule; write {0}", kForm);
}

/// A comment can hold several, among other text.
void read_comment(StringRef text, unsigned line, std::span<const std::string> rule_names,
                  std::vector<IgnoreComment>& found) {
  for (size_t at = 0; (at = text.find_insensitive(kTool, at)) != StringRef::npos; ++at) {
    const StringRef before = text.take_front(at).rtrim();
    if (before.count('`') % 2 == 1) continue;
    StringRef rest = text.drop_front(at + kTool.size()).ltrim();
    const bool has_colon = rest.consume_front(":");
    rest = rest.ltrim(" \t-_");
    const std::string verb = take_word(rest, "-_").lower();
    const bool has_list = rest.ltrim().take_front() == "[" || rest.take_front() == "=";
    // Without the colon, it may be a sentence about torchvet.
    if (!has_colon && !has_list && (before.back() != '#' || !rest.trim().empty())) continue;
    IgnoreComment comment{.line = line};
    if (verb == "ignore") {
      read_rules(rest, rule_names, comment);
    } else if (has_list || StringRef(verb).edit_distance("ignore") <= 2 ||
               verb.starts_with("ignore") || verb.starts_with("disable") ||
               has_word("noqa skip off suppress allow", verb)) {
      comment.problem = format("`{0}` means nothing here; did you mean {1}?", verb, kForm);
    } else {
      continue;
    }
    found.push_back(std::move(comment));
  }
}

void set_reach(IgnoreComment& comment, const std::vector<Statement>& statements) {
  comment.first = comment.last = comment.line;
  auto statement = std::ranges::lower_bound(statements, comment.line, {}, &Statement::last);
  if (statement == statements.end()) return;
  comment.first = std::min(comment.line, statement->first);
  while (statement->is_decorator() && statement + 1 != statements.end()) ++statement;
  comment.last = statement->last;
  if (!statement->lends_comment_to_body()) return;
  for (auto inner = statement + 1;
       inner != statements.end() && inner->indent() > statement->indent(); ++inner) {
    comment.last = inner->last;
  }
}

}  // namespace

std::vector<IgnoreComment> find_ignore_comments(std::span<const std::string> lines,
                                                std::span<const std::string> rule_names) {
  std::vector<IgnoreComment> found;
  const PythonSource source(lines);
  for (unsigned number = 1; number <= lines.size(); ++number)
    read_comment(source.lines[number - 1].comment, number, rule_names, found);
  for (IgnoreComment& comment : found) set_reach(comment, source.statements);
  return found;
}

std::vector<IgnoreComment> IgnoreComments::at(const Location& location) {
  std::vector<IgnoreComment> found;
  if (!location.stack) return found;
  for (const Frame& frame : llvm::reverse(*location.stack)) {
    if (frame.line == 0 || frame.file.empty() || frame.is_inside_torch()) continue;
    llvm::append_range(found, at(frame));
    if (!sources_.is_installed(frame)) break;
  }
  return found;
}

std::vector<IgnoreComment> IgnoreComments::at(const Frame& frame) {
  const std::vector<std::string>& lines = sources_.lines(frame);
  const auto [entry, is_new] = by_file_.try_emplace(frame.file);
  std::vector<IgnoreComment>& in_file = entry->second;
  if (is_new) in_file = find_ignore_comments(lines, rule_names_);

  std::vector<IgnoreComment> found;
  if (const std::optional<unsigned> line = present_line(frame, lines)) {
    llvm::copy_if(in_file, std::back_inserter(found), [&](const IgnoreComment& comment) {
      return comment.first <= *line && *line <= comment.last;
    });
  } else {
    // Only the archive, or the notebook, still has the line.
    read_comment(split_line(frame.text).comment, frame.line, rule_names_, found);
    llvm::append_range(in_file, found);
  }
  return found;
}

}  // namespace torchvet

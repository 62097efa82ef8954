#include "reports/python_source.h"

#include <llvm/ADT/StringExtras.h>

#include "ir/text.h"

namespace torchvet {
namespace {

using llvm::StringRef;

class Lexer {
 public:
  SourceLine next(StringRef line) {
    line = line.rtrim('\r');
    size_t at = 0;
    for (; at < line.size() && (line[at] != '#' || !quote_.empty()); ++at) {
      const StringRef rest = line.drop_front(at);
      if (rest[0] == '\\') {
        ++at;
      } else if (!quote_.empty()) {
        if (rest.take_front(quote_.size()) == quote_) at += std::exchange(quote_, "").size() - 1;
      } else if (rest[0] == '"' || rest[0] == '\'') {
        quote_.assign(rest.take_front(3) == std::string(3, rest[0]) ? 3 : 1, rest[0]);
        at += quote_.size() - 1;
      } else if (StringRef("([{").contains(rest[0])) {
        ++depth_;
      } else if (StringRef(")]}").contains(rest[0]) && depth_ > 0) {
        --depth_;
      }
    }
    ends_in_backslash_ = at > line.size();
    if (quote_.size() == 1 && !ends_in_backslash_) quote_.clear();
    return {line.take_front(at).rtrim(), line.substr(at)};
  }

  bool is_inside_statement() const { return depth_ > 0 || !quote_.empty() || ends_in_backslash_; }

 private:
  std::string quote_;
  int depth_ = 0;
  bool ends_in_backslash_ = false;
};

StringRef code_of(StringRef line) { return Lexer().next(line).code.trim(); }

}  // namespace

SourceLine split_line(StringRef line) { return Lexer().next(line); }

bool Statement::lends_comment_to_body() const {
  const StringRef word =
      start.ltrim().take_while([](char c) { return llvm::isAlnum(c) || c == '_'; });
  return has_word("def class with", word);
}

PythonSource::PythonSource(std::span<const std::string> text) {
  Lexer lexer;
  for (unsigned number = 1; number <= text.size(); ++number) {
    const bool continues = lexer.is_inside_statement();
    const StringRef code = lines.emplace_back(lexer.next(text[number - 1])).code;
    if (continues) {
      statements.back().last = number;
    } else if (!code.empty()) {
      statements.push_back({number, number, code});
    }
  }
}

std::optional<unsigned> present_line(const Frame& frame, std::span<const std::string> lines) {
  const StringRef code = code_of(frame.text);
  if (code.empty()) return frame.line;
  std::optional<unsigned> best;
  const auto distance = [&](int64_t line) { return std::abs(line - frame.line); };
  for (unsigned line = 1; line <= lines.size(); ++line) {
    if ((!best || distance(line) <= distance(*best)) && code_of(lines[line - 1]) == code)
      best = line;
  }
  return best;
}

}  // namespace torchvet

#include "ir/text.h"

#include <llvm/ADT/StringRef.h>

#include <array>
#include <charconv>
#include <cmath>

namespace torchvet {
namespace {

template <typename... Style>
std::string number(double value, Style... style) {
  if (std::isnan(value)) return "nan";
  std::array<char, 32> buffer{};
  char* end = std::to_chars(buffer.data(), buffer.data() + buffer.size(), value, style...).ptr;
  return {buffer.data(), end};
}

}  // namespace

std::string exact_number(double value) { return number(value); }

std::string short_number(double value) {
  const bool near_one = std::abs(std::abs(value) - 1) < 1e-3;

  const bool in_full = near_one || (std::abs(value) >= 1e4 && std::abs(value) < 1e6);
  return number(in_full && !near_one ? std::round(value) : value, std::chars_format::general,
                in_full ? 8 : 4);
}

std::string counted(size_t count, std::string_view noun) {
  return std::to_string(count) + " " + std::string(noun) + (count == 1 ? "" : "s");
}

std::string listed(llvm::ArrayRef<std::string> names, size_t most) {
  std::string text;
  const size_t shown = names.size() <= most + 1 ? names.size() : most;
  for (size_t i = 0; i < shown; ++i) {
    if (i > 0) text += i + 1 == names.size() ? " and " : ", ";
    text += "`" + names[i] + "`";
  }
  return shown == names.size() ? text : format("{0} and {1} more", text, names.size() - shown);
}

bool has_word(std::string_view words, std::string_view word) {
  if (word.empty()) return false;
  for (size_t at = 0; (at = words.find(word, at)) != std::string_view::npos; ++at) {
    const size_t end = at + word.size();
    if ((at == 0 || words[at - 1] == ' ') && (end == words.size() || words[end] == ' '))
      return !word.contains(' ');
  }
  return false;
}

std::string first_line(std::string_view text) {
  return llvm::StringRef(text).ltrim().split('\n').first.rtrim().str();
}

}  // namespace torchvet

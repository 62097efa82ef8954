#pragma once

#include <llvm/ADT/ArrayRef.h>
#include <llvm/Support/FormatVariadic.h>

#include <string>
#include <string_view>
#include <utility>

namespace torchvet {

/// Fills in `{0}`, `{1}` and so on. With const references, `std::format` would tie with it.
template <typename... Parts>
std::string format(const char* pattern, Parts&&... parts) {
  return llvm::formatv(pattern, std::as_const(parts)...).str();
}

/// The shortest text that reads back as the same double.
std::string exact_number(double value);

/// Four digits at most, for messages, unless that would make the value look like 1 or -1.
std::string short_number(double value);

/// "1 error", "2 errors".
std::string counted(size_t count, std::string_view noun);

/// "`a`, `b` and 3 more".
std::string listed(llvm::ArrayRef<std::string> names, size_t most = 3);

/// Whether `word` is one of the space-separated `words`.
bool has_word(std::string_view words, std::string_view word);

std::string first_line(std::string_view text);

}  // namespace torchvet

#include "passes/finding.h"

#include <array>

namespace torchvet {

std::string_view name_of(Level level) {
  constexpr std::array kNames{"note", "warning", "error"};
  return kNames[static_cast<size_t>(level)];
}

std::string_view name_of(Verdict verdict) {
  constexpr std::array kNames{"certain", "confirmed", "possible", "unconfirmed"};
  return kNames[static_cast<size_t>(verdict)];
}

}  // namespace torchvet

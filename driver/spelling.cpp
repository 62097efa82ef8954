#include "driver/spelling.h"

#include <llvm/ADT/StringRef.h>

#include <algorithm>

namespace torchvet {

std::string nearest(std::string_view word, const std::vector<std::string>& candidates) {
  const std::string typed = llvm::StringRef(word).lower();
  return std::ranges::min(candidates, {}, [&](const std::string& candidate) {
    const std::string lower = llvm::StringRef(candidate).lower();
    // A part that is left out, as the family in `missing-clamp`, counts for less than a wrong one.
    const size_t left_out = lower.size() - std::min(lower.size(), typed.size());
    const size_t edits = llvm::StringRef(lower).edit_distance(typed);
    return 4 * edits - 3 * left_out;
  });
}

}  // namespace torchvet

#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace torchvet {

/// The candidate that `word` is most likely a misspelling of. There must be one.
std::string nearest(std::string_view word, const std::vector<std::string>& candidates);

}  // namespace torchvet

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace torchvet {

/// Reads the textual form. A node without `at(...)` is located at its own line of `file`.
/// Throws InputError with the line of the first mistake.
std::vector<Graph> parse_graphs(std::string_view text, const std::string& file);

/// Reads one type, such as `float32[8, 3]`.
Type parse_type(std::string_view text);

}  // namespace torchvet

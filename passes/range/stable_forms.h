#pragma once

#include <optional>

#include "passes/range/repairs.h"

namespace torchvet {

/// The builtin that computes the expression around `node` without over- or underflow, if any.
std::optional<Repair> stable_form(const Node& node, const Graph& graph, const Facts& facts);

}  // namespace torchvet

#pragma once

#include <string>

#include "ir/graph.h"

namespace torchvet {

/// A line for each named tensor that the model holds: its name, kind and type, and whether it needs
/// a gradient.
std::string render_tensor_table(const Graph& graph);

}  // namespace torchvet

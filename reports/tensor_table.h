#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace torchvet {

/// What could make a tensor fail a move or a collective, in a few words each.
std::vector<std::string> problems_of(const ModuleTensor& tensor, const std::string& main_device);

/// The innermost modules whose parameters and buffers lie on more than one device. The model itself
/// is "".
std::vector<std::string> modules_spanning_devices(const Graph& graph);

/// A line for each tensor that the model holds, those with problems first, and then a summary.
std::string render_tensor_table(const Graph& graph);

}  // namespace torchvet

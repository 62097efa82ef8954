#pragma once

#include <vector>

#include "frontend/archive.h"
#include "frontend/export/schema.h"
#include "frontend/inputs.h"

namespace torchvet::pt2 {

/// Adds the program's inputs to the model, and returns an operand for each of `placeholders`: the
/// graph's inputs that come from `forward`'s arguments, in order.
std::vector<Operand> add_arguments(Model& model, const Json& graph_module,
                                   const std::vector<const Json*>& placeholders,
                                   const std::optional<Bytes>& saved_example,
                                   const InputOptions& options);

}  // namespace torchvet::pt2

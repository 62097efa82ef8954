#pragma once

#include <vector>

#include "frontend/builder.h"
#include "frontend/export/schema.h"

namespace torchvet::pt2 {

/// Adds an exported graph, with its subgraphs, to the builder. `inputs` stand for its placeholders
/// and the result for its outputs. An autocast region counts if it is for `device_type`.
std::vector<Operand> lower_graph(Builder& builder, const Json& graph,
                                 const std::vector<Operand>& inputs,
                                 const std::string& device_type);

}  // namespace torchvet::pt2

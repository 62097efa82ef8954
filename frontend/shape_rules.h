#pragma once

#include <optional>

#include "ir/graph.h"

namespace torchvet {

/// The result type of the costly layers that have no C++ meta kernel, for operands of known type
/// that plainly fit. Anything else is left to the kernel, which also words the errors.
std::optional<Type> shape_by_rule(const Node& node);

}  // namespace torchvet

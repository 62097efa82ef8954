#pragma once

#include <optional>
#include <vector>

#include "frontend/builder.h"

namespace torchvet {

/// Where LibTorch defines an operator through others, calls those on the builder instead, so that
/// the operator needs no table entry. Returns nothing, and adds nothing, if it is not so defined,
/// if shapes are unknown, or if its definition looks at the data.
std::optional<std::vector<Operand>> call_through_parts(Builder& builder, const TorchOperator& op,
                                                       const Node& call);

}  // namespace torchvet

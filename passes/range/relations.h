#pragma once

#include "ir/call.h"
#include "passes/range/facts.h"

namespace torchvet {

/// Narrows an outcome with what ranges cannot say: how the node's operands relate to each other.
/// `x - x.max()` is not positive and is 0 somewhere, `x / x.sum()` is at most 1, and `a @ a.T` has
/// no negative eigenvalue.
void apply_relations(const Node& node, const Facts& facts, Outcome& outcome);

}  // namespace torchvet

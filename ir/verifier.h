#pragma once

#include "ir/graph.h"

namespace torchvet {

/// Checks what passes rely on: each value is defined once and before its uses, in a block that
/// encloses them, and the IR's own operators have their form. Throws InputError otherwise.
void verify(const Graph& graph);

}  // namespace torchvet

#pragma once

#include "ir/graph.h"

namespace torchvet {

/// Rewrites the graph so that every use of a value sees what in-place operators have done to its
/// memory: a later use reads the writer's result, or an `ir.updated` of it. Writes inside a block
/// leave it as extra results, and a write to a module tensor ends in an `ir.store`. Analyses can
/// then ignore aliasing. What the graph computes does not change.
void make_writes_explicit(Graph& graph);

}  // namespace torchvet

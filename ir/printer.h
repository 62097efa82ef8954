#pragma once

#include <functional>
#include <string>

#include "ir/graph.h"

namespace torchvet {

struct PrintOptions {
  /// Whole call stacks. Without them a node shows the user's line alone.
  bool call_stacks = true;
  /// A comment to put after the line that defines a value.
  std::function<std::string(const Value&)> comment;
};

/// The textual form, which `parse_graphs` reads back. docs/ir.md describes it.
std::string to_text(const Graph& graph, const PrintOptions& options = {});

}  // namespace torchvet

#pragma once

#include <functional>
#include <string>

#include "ir/editor.h"
#include "passes/range/faults.h"

namespace torchvet {

struct Repair {
  std::string advice;
  /// Makes the change at the copy's own node. Empty for advice that cannot be tried out.
  std::function<void(Editor&, Node&)> apply;
};

/// The stable builtin for the pattern that the fault is part of, if it has one. Else the loosest
/// clamp or guard, or the argument, that removes its hazard.
Repair repair_for(const Fault& fault, const Graph& graph, const Facts& facts,
                  const GradientFlow& gradients);

}  // namespace torchvet

#pragma once

#include <functional>

#include "runtime/lookout.h"

namespace torchvet {

/// Runs a trial, and returns its slope if the search is to go on. The flag is for `Lookout::steer`.
using SlopeRunner = std::function<std::optional<Slope>(const Trial&, bool all_elements)>;

/// Walks from `start` toward the aim, within the assumptions, and returns the nearest trial.
///
/// Steps by the gradient's sign go to the range's ends, where exponentials over- and underflow.
/// Newton steps solve for a point, and hit an exact pole such as `w + 1e-9 = 0`. Discrete inputs
/// move by whole numbers; where they have no gradient, some of their elements are drawn again and
/// kept if that helps.
Trial descend(const Aim& aim, const Levers& levers, const Model& model, const Trial& start,
              const SlopeRunner& run);

}  // namespace torchvet

#pragma once

#include <chrono>

#include "bridge/model.h"
#include "passes/pass_manager.h"
#include "runtime/executor.h"

namespace torchvet {

/// Sees which parameters real backward steps reach. `first` is the run of `example`, and is enough
/// unless it leaves a parameter in doubt. Then more steps follow, in which the parameters that got
/// a gradient move, and the seed and the inputs change. Returns nothing if the steps cannot be run.
std::optional<TrainingEvidence> observe_training(const Model& model, PassManager& passes,
                                                 Executor& executor, const Trial& example,
                                                 const Run& first,
                                                 std::chrono::steady_clock::time_point deadline);

}  // namespace torchvet

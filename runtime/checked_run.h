#pragma once

#include "runtime/reruns.h"

namespace torchvet {

/// Runs the model's example, the user's batch `name`, forward and backward just as it is.
/// Suspicions that it shows become confirmed and the others unconfirmed, and an input that leaves
/// its declared range is added. Returns what could not be done. Throws InputError if nothing can be
/// run.
std::vector<std::string> run_batch(const std::string& name, std::deque<Suspicion>& suspicions,
                                   const Model& model, PassManager& passes,
                                   const RerunOptions& options);

}  // namespace torchvet

#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "bridge/model.h"
#include "passes/instrument.h"
#include "passes/rule.h"
#include "runtime/executor.h"

namespace torchvet {

struct RerunOptions {
  /// Makes the executor for some probes.
  std::function<std::unique_ptr<Executor>(const Instrumented&)> executor_for;
  /// No run starts after this.
  std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::time_point::max();
  /// Is given the bytes of each witness, and returns where it keeps them. May be empty.
  std::function<std::string(const Finding&, const std::string&)> keep_witness;
};

/// Reruns the instrumented graph on the example, and then on corners for as long as a suspicion is
/// open. Those that a run shows become confirmed and the others unconfirmed. A NaN on the example
/// that no suspicion explains is added. What backward steps show goes to `passes.evidence`. If the
/// model cannot be run, verdicts stay as they are. Returns what could not be done.
std::vector<std::string> confirm(std::deque<Suspicion>& suspicions, const Model& model,
                                 PassManager& passes, const RerunOptions& options);

}  // namespace torchvet

#pragma once

#include "bridge/live_session.h"
#include "passes/instrument.h"
#include "runtime/executor.h"

namespace torchvet {

/// Calls a live model again, so that new inputs can take new branches. A call that the recorded
/// graph has a node for is probed as the instrumentation of that node says.
class LiveExecutor final : public Executor {
 public:
  /// `graph` is the one that was recorded, without probes.
  LiveExecutor(const Instrumented& probes, const Graph& graph, LiveModel& model,
               const Recording& recording)
      : probes_(probes), graph_(graph), model_(model), recording_(recording) {}

  Run run(const Trial& trial) override;

 private:
  const Instrumented& probes_;
  const Graph& graph_;
  LiveModel& model_;
  const Recording& recording_;
};

}  // namespace torchvet

#pragma once

#include "bridge/model.h"
#include "passes/instrument.h"
#include "runtime/executor.h"

namespace torchvet {

/// Interprets instrumented IR on the CPU, one LibTorch operator for each node. Devices that the
/// archive names are ignored.
class GraphExecutor final : public Executor {
 public:
  /// Every tensor of the model that the graph reads must have data.
  GraphExecutor(const Instrumented& instrumented, const Model& model)
      : instrumented_(instrumented), model_(model) {}

  Run run(const Trial& trial) override;

 private:
  const Instrumented& instrumented_;
  const Model& model_;
};

}  // namespace torchvet

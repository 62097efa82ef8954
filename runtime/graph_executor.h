#pragma once

#include "bridge/model.h"
#include "passes/instrument.h"
#include "runtime/executor.h"

namespace torchvet {

/// Interprets instrumented IR on one device, one LibTorch operator for each node. That device
/// stands for every one that the archive names. A trial's tensors are on the CPU, and a run's on
/// the device.
class GraphExecutor final : public Executor {
 public:
  /// Every tensor of the model that the graph reads must have data.
  GraphExecutor(const Instrumented& instrumented, const Model& model, c10::Device device = at::kCPU)
      : instrumented_(instrumented), model_(model), device_(device) {}

  Run run(const Trial& trial) override;

 private:
  at::Tensor module_tensor(size_t index, const Trial& trial);

  const Instrumented& instrumented_;
  const Model& model_;
  c10::Device device_;
  std::map<size_t, at::Tensor> on_device_;  ///< The model's tensors, moved once.
};

}  // namespace torchvet

// What it takes to run a graph on another device than the one it was saved on.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include "bridge/operators.h"

namespace torchvet {

/// Calls the operator with its tensors on `device`, but for those that it wants on the CPU. It is
/// autocast there as it would be on the CPU, and a `.cpu()` does nothing.
void call_on(c10::Device device, const TorchOperator& op, Stack& stack);

/// Seeds the default generators of the CPU and of a device, and restores them when it ends.
class Seeded {
 public:
  Seeded(c10::Device device, uint64_t seed);
  Seeded(const Seeded&) = delete;
  Seeded& operator=(const Seeded&) = delete;
  ~Seeded();

 private:
  std::vector<std::pair<at::Generator, at::Tensor>> states_;
};

}  // namespace torchvet

#pragma once

#include "runtime/executor.h"

namespace torchvet {

/// The trial's inputs as leaves, which need gradients if its observer wants them.
std::vector<at::Tensor> leaves_for(const Trial& trial);

/// Fills in the run's `grad_outputs` and `gradients`. `leaves` has an entry for each module tensor,
/// undefined if it needs no gradient. A reentrant checkpoint only works with `through_grad_fields`,
/// which overwrites each leaf's `.grad`.
void run_backward(Run& run, const std::vector<at::Tensor>& leaves,
                  bool through_grad_fields = false);

}  // namespace torchvet

// Most of a training step's operators are the optimizer's. Where those are plain arithmetic on
// tensors that a trap has seen to be finite, it lets them run and asks the processor's flags after.
#pragma once

#include <ATen/core/Tensor.h>

#include "runtime/monitor/monitor.h"

namespace torchvet::monitor {

/// Returns whether the trap stands back, until `end_plain_step`.
bool begin_plain_step(Monitor& monitor, c10::ArrayRef<at::Tensor> weights);

/// If a weight has overflowed or become NaN after all, the whole step is entered as one call.
void end_plain_step(Monitor& monitor, c10::ArrayRef<at::Tensor> weights);

}  // namespace torchvet::monitor

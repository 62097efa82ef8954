#pragma once

#include <ATen/core/Tensor.h>

#include <span>

#include "runtime/scan.h"

namespace torchvet {

/// NaN, infinities, minimum and maximum of a tensor. On the CPU that is one pass in memory order,
/// whatever the strides, on several threads if the tensor is large. Any other device is made to
/// wait, which a ProbeQueue avoids.
Summary probe(const at::Tensor& tensor);

/// Probes CPU tensors in one parallel region, or none if they are small. Any other tensor, and an
/// undefined one, gets an empty reading.
void probe_on_cpu(c10::ArrayRef<at::Tensor> tensors, Fingerprint fingerprint,
                  std::span<Reading> readings);

}  // namespace torchvet

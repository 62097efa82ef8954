#pragma once

#include <ATen/core/Tensor.h>

#include "runtime/scan.h"

namespace torchvet {

/// NaN, infinities, minimum and maximum of a tensor. For the four float dtypes on the CPU that is
/// one pass in memory order, whatever the strides, on several threads if the tensor is large.
Summary probe(const at::Tensor& tensor);

}  // namespace torchvet

#pragma once

#include <ATen/core/Tensor.h>

#include <string_view>

namespace torchvet {

/// Has backward raise if the operator that made `result` gets finite gradients and hands on others.
/// On the CPU it raises there and then, and on a device when the backward pass ends.
void check_backward(const at::Tensor& result, std::string_view site);

}  // namespace torchvet

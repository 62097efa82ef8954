#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <string>

#include "frontend/archive.h"

namespace torchvet::pt2 {

/// The weights and constants of the program `model` that the archive has data for, by name. They
/// point into the archive.
std::map<std::string, at::Tensor> read_tensors(const Archive& archive, const std::string& model);

}  // namespace torchvet::pt2

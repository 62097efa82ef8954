#pragma once

#include "frontend/archive.h"
#include "frontend/inputs.h"

namespace torchvet {

/// Reads a `.pt2` archive of torch 2.8 or later.
Model read_exported_program(const Archive& archive, const InputOptions& inputs);

}  // namespace torchvet

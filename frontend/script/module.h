#pragma once

#include "frontend/archive.h"
#include "frontend/inputs.h"

namespace torchvet {

/// Reads a scripted or traced TorchScript archive. LibTorch parses its code, but runs none of it:
/// `__setstate__` becomes part of the graph, like `forward`.
Model read_script_module(const Archive& archive, const InputOptions& inputs);

}  // namespace torchvet

#pragma once

#include <string>

#include "bridge/model.h"
#include "runtime/executor.h"

namespace torchvet {

/// The bytes of a witness file, which `torch.load(path, weights_only=True)` opens.
/// docs/findings.md gives its keys.
std::string serialise_witness(const Model& model, const Trial& trial, const Run& run);

}  // namespace torchvet

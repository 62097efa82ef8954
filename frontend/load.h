#pragma once

#include <string>

#include "bridge/model.h"
#include "frontend/inputs.h"

namespace torchvet {

/// Reads a TorchScript or torch.export archive, told apart by content, into verified IR. None of
/// the archive's code is run. Throws InputError for anything else.
Model load_model(const std::string& path, const InputOptions& inputs);

struct Bytes;
/// The same, for a file that is in memory.
Model read_model(const Bytes& file, const InputOptions& inputs);

}  // namespace torchvet

#pragma once

#include "frontend/archive.h"

namespace torchvet {

/// Reads the pickle `name` of an archive as tensors, numbers, strings, tuples, lists and dicts. A
/// Parameter becomes its tensor, and a dataclass or UserDict a dict. Nothing that the pickle names
/// is called. Throws InputError for any other class. With `shapes_only`, tensors are on the meta
/// device and their records may be empty.
c10::IValue read_plain_data(const Archive& archive, const std::string& name,
                            bool shapes_only = false);

}  // namespace torchvet

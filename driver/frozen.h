#pragma once

#include <llvm/ADT/ArrayRef.h>

#include "passes/settings.h"

namespace torchvet {

/// Throws InputError for a glob that matches none of the tensors.
void require_frozen_tensors(llvm::ArrayRef<ModuleTensor> tensors, const Settings& settings);

}  // namespace torchvet

#pragma once

#include <ATen/core/ivalue.h>

#include <memory>
#include <vector>

#include "frontend/archive.h"
#include "ir/location.h"

namespace torchvet::script {

/// A TorchScript module with its code compiled, and none of it run.
struct LoadedModule {
  c10::IValue root;
  /// Objects that are still empty, each with the argument for its `__setstate__`, innermost first.
  std::vector<std::pair<c10::IValue, c10::IValue>> pending_states;
};

LoadedModule load_module(const Archive& archive);

/// Where the method's `def` stands in the archive's code.
Anchor signature_of(const torch::jit::Function& method, const Archive& archive);

}  // namespace torchvet::script

#pragma once

#include <llvm/ADT/ArrayRef.h>

#include <functional>
#include <vector>

#include "bridge/model.h"
#include "runtime/executor.h"

namespace torchvet {

/// The model's example, kept inside the assumed ranges. An input without data gets seeded noise.
Trial example_trial(const Model& model);

/// The example with each input replaced by seeded noise in its range.
Trial noise_trial(const Model& model, const Trial& example, uint64_t seed);

/// What lies behind some suspicious operations.
struct Levers {
  std::vector<size_t> inputs;      ///< Indices in `graph.inputs`.
  std::vector<size_t> parameters;  ///< Indices in `graph.tensors`, nearest first; three at most.
};

Levers levers_of(llvm::ArrayRef<const Value*> values, const Graph& graph, bool weights_move);

/// Makes a trial when it is its turn, since each holds whole tensors.
using LazyTrial = std::function<Trial()>;

/// Trials at the corners of the assumptions: zeros, range ends, equal rows and equal arguments.
/// Those that move parameters come last. The sequence is the same every time.
std::vector<LazyTrial> corner_trials(const Model& model, const Trial& example,
                                     const Levers& levers);

}  // namespace torchvet

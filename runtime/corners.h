#pragma once

#include <llvm/ADT/ArrayRef.h>

#include <functional>
#include <vector>

#include "bridge/model.h"
#include "passes/range/faults.h"
#include "runtime/executor.h"

namespace torchvet {

/// The model's example, kept inside the assumed ranges. An input without data gets seeded noise.
Trial example_trial(const Model& model);

/// The example with each input replaced by seeded noise in its range.
Trial noise_trial(const Model& model, const Trial& example, uint64_t seed);

/// The span to draw an input from. A point apart from it, such as `ignore_index`, is left out.
Interval span_of(const Input& input);
/// Whether the input takes whole numbers only, as indices and masks do.
bool is_discrete(const Input& input);

/// What lies behind some suspicious operations.
struct Levers {
  std::vector<size_t> inputs;      ///< Indices in `graph.inputs`.
  std::vector<size_t> parameters;  ///< Indices in `graph.tensors`, nearest first; three at most.
  /// Those that only meet the results. They can still decide whether a fault shows, as a mask does.
  std::vector<size_t> later_inputs;
  std::vector<bool> behind;  ///< For each node, whether it lies between those and them.
};

Levers levers_of(llvm::ArrayRef<const Value*> values, const Graph& graph, bool weights_move);

/// Makes a trial when it is its turn, since each holds whole tensors.
using LazyTrial = std::function<Trial()>;

/// Corners of the assumptions, as changes to `start`: zeros, range ends, tiny values, equal rows,
/// equal arguments and empty masks. The sequence is the same every time.
class Corners {
 public:
  Corners(const Model& model, const Trial& start, const Levers& levers)
      : model_(model), start_(start), levers_(levers) {}

  /// The few that suit the hazard best; with null, those that make values large.
  std::vector<LazyTrial> likely(const Hazard* hazard) const;
  /// More that move inputs alone.
  std::vector<LazyTrial> others() const;
  /// Each discrete input at its ends, where gradients cannot take it.
  std::vector<LazyTrial> discrete() const;
  std::vector<LazyTrial> with_parameters() const;

 private:
  const Model& model_;
  const Trial& start_;
  const Levers& levers_;
};

}  // namespace torchvet

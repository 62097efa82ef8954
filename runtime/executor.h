#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/scan.h"

namespace torchvet {

struct Node;

/// Looks at the tensors of a run as it goes, and changes none.
class Observer {
 public:
  Observer() = default;
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  virtual ~Observer() = default;

  /// Whether the two calls below are wanted for this node.
  virtual bool watches(const Node& node) const = 0;
  /// `operands` has an entry for each argument, undefined unless that is a tensor.
  virtual void before(const Node& node, const std::vector<at::Tensor>& operands) = 0;
  /// Returns whether the rest of the run is of use. An executor need not stop if it is not.
  virtual bool after(const Node& node, const std::vector<at::Tensor>& results) = 0;
  /// Whether the float inputs are to need gradients.
  virtual bool differentiates() const = 0;
  /// Comes last, while autograd's graph still stands. The leaves are for `graph.inputs` and
  /// `graph.tensors`, undefined where there is no gradient.
  virtual void finish(const std::vector<at::Tensor>& inputs,
                      const std::vector<at::Tensor>& tensors) = 0;
  /// Forgets the run, which is about to be repeated.
  virtual void restart() = 0;
};

/// What to run a model on.
struct Trial {
  std::vector<at::Tensor> inputs;           ///< For `graph.inputs`.
  std::map<size_t, at::Tensor> parameters;  ///< The moved ones, by index in `graph.tensors`.
  uint64_t seed = 0;
  std::string description;  ///< Completes "with ...".
  Observer* observer = nullptr;
};

/// All that one probe saw during a run.
struct Slot {
  static constexpr uint64_t kNever = UINT64_MAX;

  Summary seen;
  /// When, counted in probes of the run, so that a birth can be told from what it spreads to.
  uint64_t first_nan = kNever;
  uint64_t first_inf = kNever;

  uint64_t first_non_finite() const { return std::min(first_nan, first_inf); }
};

/// Why a run did not end.
struct Failure {
  enum class Kind : uint8_t {
    Raised,      ///< The model or an operator raised.
    Unrunnable,  ///< No other trial would do better: an unknown operator, an endless loop.
  };

  Kind kind;
  std::optional<unsigned> node;  ///< Absent in backward.
  std::string reason;
};

struct Run {
  std::vector<at::Tensor> outputs;
  std::vector<at::Tensor> grad_outputs;  ///< For the outputs that need a gradient.
  std::vector<at::Tensor> gradients;     ///< For `graph.tensors`; undefined where there is none.
  std::vector<Summary> gradients_seen;   ///< For `gradients`.
  std::vector<Slot> slots;
  std::optional<Failure> failure;
};

/// Runs a model forward and backward with its probes, and leaves the model as it was. Backward
/// starts from the mean of each output under seeded random weights in [0.5, 1.5].
class Executor {
 public:
  Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  virtual Run run(const Trial& trial) = 0;
};

}  // namespace torchvet

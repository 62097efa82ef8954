#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include "bridge/model.h"
#include "ir/error.h"

namespace torchvet {

/// A tensor somewhere in a live model's attributes.
struct HeldTensor {
  std::string name;
  ModuleTensor::Kind kind;
  at::Tensor tensor;
  std::optional<bool> optimized;
  /// False for a tensor that autograd derived from parameters before the run.
  bool is_weight = true;
};

/// What a run does that the dispatcher does not show.
class LiveEvents {
 public:
  LiveEvents() = default;
  LiveEvents(const LiveEvents&) = delete;
  LiveEvents& operator=(const LiveEvents&) = delete;
  virtual ~LiveEvents() = default;

  virtual void function_begins() {}
  /// A custom autograd function has returned. A checkpoint's backward runs its forward again.
  virtual void function_ends(const std::vector<at::Tensor>& inputs,
                             const std::vector<at::Tensor>& outputs, bool is_checkpoint) = 0;
  /// The tensor is read as a list or a NumPy array.
  virtual void escapes(const at::Tensor& /*tensor*/) {}
  virtual void loss_begins() {}
  /// Python or NumPy drew a random number.
  virtual void drew_random() {}
};

/// An `nn.Module` with its example and its loss, as the Python package presents them.
class LiveModel {
 public:
  LiveModel() = default;
  LiveModel(const LiveModel&) = delete;
  LiveModel& operator=(const LiveModel&) = delete;
  virtual ~LiveModel() = default;

  /// Parameters first, in the order of `named_parameters()`. A tied tensor comes once for each
  /// name.
  virtual std::vector<HeldTensor> tensors() = 0;

  /// Runs `body` with all random generators seeded and `events` informed. Afterwards attributes,
  /// gradients and generators are as before, also if it throws. Tensors' elements are not restored.
  virtual void isolated(uint64_t seed, LiveEvents& events, llvm::function_ref<void()> body) = 0;
  /// Calls `.to(device)`. Only within `isolated`.
  virtual void move_to(c10::Device device) = 0;
  /// The tensors that the model and then the loss return. Only within `isolated`. Throws
  /// ModelError.
  virtual std::vector<at::Tensor> forward(const std::vector<at::Tensor>& inputs) = 0;

  /// Inside a handler for a run's errors: throws on if the error is a KeyboardInterrupt or the
  /// like.
  virtual void pass_on_interrupt() {}

  /// Where the Python code is now. Equal stacks are the same object.
  virtual Location here() = 0;
  /// Whether it is an `nn.Parameter`.
  virtual bool is_parameter(const at::Tensor& tensor) = 0;

  std::string name;
  bool training = true;
  std::vector<std::pair<std::string, at::Tensor>> inputs;
  std::vector<ModelArgument> arguments;  ///< Their tensors are those of `inputs`.
};

}  // namespace torchvet

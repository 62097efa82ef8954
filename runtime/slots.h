#pragma once

#include <memory>

#include "runtime/executor.h"

namespace torchvet {

/// The slots of one run. Copies share them, since autograd's hooks may outlive the run, and those
/// may come from its threads. A device is made to wait only by `read_into`.
class Slots {
 public:
  explicit Slots(size_t count);

  void record(size_t slot, const Summary& summary);
  void scan(size_t slot, const at::Tensor& tensor);

  /// Scans the tensor's gradient when backward comes to it. With `on_alias` that is only the part
  /// which flows through the tensor that this returns.
  at::Tensor tap_gradient(size_t slot, const at::Tensor& tensor, bool on_alias);

  /// Fills in `run.slots` and `run.gradients_seen`. If a device has failed, that becomes the run's
  /// failure.
  void read_into(Run& run) const;

 private:
  struct State;

  std::shared_ptr<State> state_;
};

}  // namespace torchvet

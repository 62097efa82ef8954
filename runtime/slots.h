#pragma once

#include <memory>

#include "runtime/executor.h"

namespace torchvet {

/// The slots of one run. Copies share them, since autograd's hooks may outlive the run.
class Slots {
 public:
  explicit Slots(size_t count) : state_(std::make_shared<State>(State{std::vector<Slot>(count)})) {}

  void record(size_t slot, const Summary& summary);
  void scan(size_t slot, const at::Tensor& tensor);

  /// Scans the tensor's gradient when backward comes to it. With `on_alias` that is only the part
  /// which flows through the tensor that this returns.
  at::Tensor tap_gradient(size_t slot, const at::Tensor& tensor, bool on_alias);

  const std::vector<Slot>& contents() const { return state_->slots; }

 private:
  struct State {
    std::vector<Slot> slots;
    uint64_t clock = 0;
  };

  std::shared_ptr<State> state_;
};

}  // namespace torchvet

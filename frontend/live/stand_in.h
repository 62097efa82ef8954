#pragma once

#include <ATen/core/Tensor.h>

#include "bridge/interception.h"

namespace torchvet {

/// A device that is not the CPU and needs no hardware: each of its tensors stands for one on the
/// CPU. Unlike the meta device it has data, so code that branches on values runs on it. It exists
/// for as long as this object lives, and only under an interceptor that hands calls to `call`.
class StandIn final : public Interceptor {
 public:
  StandIn();
  ~StandIn() override;

  static c10::Device device();
  static bool holds(const at::Tensor& tensor) {
    return tensor.defined() && tensor.device().type() == device().type();
  }
  /// The CPU tensor behind one of the stand-in's, or the tensor itself on the CPU.
  static at::Tensor data_of(const at::Tensor& tensor);

  /// Runs the operator on the CPU, and puts its results where an accelerator would have them. It
  /// does not refuse operands from different devices, so one run shows every such meeting.
  static void call(const c10::OperatorHandle& op, Stack& stack);
  void intercept(const c10::OperatorHandle& op, Stack& stack) override { call(op, stack); }

 private:
  const void* replaced_guard_;
};

}  // namespace torchvet

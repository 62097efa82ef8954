#pragma once

#include "bridge/live_session.h"
#include "frontend/builder.h"
#include "frontend/live/values.h"

namespace torchvet {

/// Turns the calls of one live run into a graph.
class Recorder final : public LiveSession {
 public:
  /// `protect` are the tensors to leave as they are.
  Recorder(LiveModel& live, const std::vector<HeldTensor>& protect, Model& model,
           Recording& recording, bool on_stand_in = false);

  /// Calls the model, which holds `held`, on the inputs.
  void run(const std::vector<HeldTensor>& held, const std::vector<at::Tensor>& inputs);

  void function_begins() override;
  void function_ends(const std::vector<at::Tensor>& inputs, const std::vector<at::Tensor>& outputs,
                     bool is_checkpoint) override;
  void escapes(const at::Tensor& tensor) override;
  void loss_begins() override { in_loss_ = true; }
  void drew_random() override { builder_.graph().is_one_path = true; }

 private:
  void on_call(const c10::OperatorHandle& op, Stack& stack, const Site& site) override;
  void add_node(const c10::FunctionSchema& schema, std::vector<Operand> operands,
                const Stack& arguments, const Stack& results, const Site& site);
  void follow_branch(Value* condition, bool taken);
  void finish();

  Value* add_held(const HeldTensor& held);
  Value* add_constant(const at::Tensor& tensor);
  Value* value_of(const at::Tensor& tensor);
  Operand operand_of(const c10::IValue& argument);

  Model& result_;
  Recording& recording_;
  Builder builder_;
  LiveValues values_;
  Value* stand_in_device_ = nullptr;
  std::vector<size_t> function_starts_;     ///< How many nodes there were when each open one began.
  std::map<double, Value*> python_floats_;  ///< Those that `.item()` gave, by their value.
  bool arrays_escaped_ = false;
  bool in_loss_ = false;
};

}  // namespace torchvet

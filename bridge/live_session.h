#pragma once

#include <llvm/ADT/DenseMap.h>

#include <map>

#include "bridge/interception.h"
#include "bridge/live_model.h"

namespace torchvet {

/// Names one operator call in any run of a model: its call stack, its operator, and how often
/// those two have come before.
using Site = std::tuple<const CallStack*, const void*, unsigned>;

/// What reruns need of a recorded run.
struct Recording {
  std::map<Site, unsigned> nodes;   ///< The id of each site's node.
  std::vector<at::Tensor> tensors;  ///< The model's own for `graph.tensors`, where it holds them.
  bool has_reentrant_checkpoint = false;
};

/// One run of a live model under the dispatcher hook. It hands each call to `on_call`, taking apart
/// those that have no table entry where LibTorch can, and undoes all writes to the model's tensors
/// when it ends.
class LiveSession : public Interceptor, public LiveEvents {
 public:
  LiveSession(LiveModel& model, const std::vector<HeldTensor>& held);
  ~LiveSession() override;

  void intercept(const c10::OperatorHandle& op, Stack& stack) final;
  /// An array that shares a tensor's memory can be written to unseen.
  void escapes(const at::Tensor& tensor) override { back_up(tensor); }

 protected:
  /// Has to run the operator.
  virtual void on_call(const c10::OperatorHandle& op, Stack& stack, const Site& site) = 0;

  /// The next site at the Python code's present place. `op` is null for a custom function.
  Site next_site(const void* op);

  LiveModel& model_;
  Location location_;      ///< Of the last site.
  bool observing_ = true;  ///< If not, calls are only run, as in backward.

 private:
  void back_up(const at::Tensor& tensor);
  void back_up_written(const c10::FunctionSchema& schema, const Stack& stack);

  /// The bytes of each held storage, with a copy of them once they are written to.
  llvm::DenseMap<const void*, std::pair<c10::Storage, at::Tensor>> held_;
  llvm::DenseMap<std::pair<const CallStack*, const void*>, unsigned> occurrences_;
};

/// A tensor that a run may write to, with the elements of `values`, and the device and need for a
/// gradient of the user's `input`.
at::Tensor copy_of_input(const at::Tensor& input, const at::Tensor& values);

/// The dtype that this thread's autocast converts to, if it is on for the CPU or CUDA.
std::optional<DType> active_autocast();

/// Visits each defined tensor in a value or its list.
void for_each_tensor_in(const c10::IValue& value,
                        llvm::function_ref<void(const at::Tensor&)> visit);

}  // namespace torchvet

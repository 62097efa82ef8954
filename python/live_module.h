#pragma once

#include <map>

#include "bridge/live_model.h"
#include "python/conversions.h"

namespace torchvet::python {

/// Carries a KeyboardInterrupt or the like past the handlers that take a model's errors.
struct Interrupted {
  py::error_already_set error;
};

/// A live model through the package's `Subject`. It is made with the GIL, and used without it.
class LiveModule final : public LiveModel {
 public:
  explicit LiveModule(py::object subject);
  ~LiveModule() override;

  std::vector<HeldTensor> tensors() override;
  void isolated(uint64_t seed, LiveEvents& events, llvm::function_ref<void()> body) override;
  void move_to(c10::Device device) override;
  std::vector<at::Tensor> forward(const std::vector<at::Tensor>& given) override;
  void pass_on_interrupt() override;
  Location here() override;
  bool is_parameter(const at::Tensor& tensor) override;

  /// The Python exception behind the last ModelError.
  std::optional<py::error_already_set> last_error;

 private:
  /// A frame's code object and its instruction.
  using Position = std::pair<const void*, int>;

  template <typename Call>
  auto in_model(Call call);
  std::shared_ptr<const CallStack> describe(const std::vector<std::pair<py::object, int>>& frames);

  py::object subject_;
  py::object module_call_;  ///< The code of the function that calls a module.
  py::list codes_;          ///< Keeps the addresses in `stacks_` from being used again.
  std::map<std::vector<Position>, std::shared_ptr<const CallStack>> stacks_;
  const void* entry_frame_ = nullptr;
};

}  // namespace torchvet::python

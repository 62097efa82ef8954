#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

#include <memory>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace torch::jit {
struct Operator;
}

namespace torchvet {

using Stack = std::vector<c10::IValue>;

/// One overload of an operator of LibTorch: a tensor kernel, or a builtin on Python values.
class TorchOperator {
 public:
  /// Null if LibTorch does not have it, or if it could reach beyond the values that it is given:
  /// files, the terminal, the network or the state of the process. Every call that an archive asks
  /// for goes through here.
  static const TorchOperator* find(const std::string& op, const std::string& overload);

  explicit TorchOperator(std::shared_ptr<torch::jit::Operator> op);

  const c10::FunctionSchema& schema() const;
  bool is_tensor_kernel() const;
  /// Whether the size of a result can depend on the operands' elements.
  bool has_dynamic_shape() const;

  /// Replaces the arguments by the results. An operator that returns nothing and writes to its
  /// arguments leaves those.
  void call(Stack& stack) const;

 private:
  std::shared_ptr<torch::jit::Operator> op_;
  std::function<void(Stack&)> operation_;
};

/// The IR's name for a schema's operator: "aten.add".
std::string op_name(const c10::FunctionSchema& schema);

/// The first line of the error's message, without LibTorch's backtrace.
std::string reason_of(const std::exception& error);

/// Sets autograd and CPU autocast for as long as it lives.
class ModeGuard {
 public:
  ModeGuard(bool grad_enabled, std::optional<DType> autocast);
  ModeGuard(const ModeGuard&) = delete;
  ModeGuard& operator=(const ModeGuard&) = delete;
  ~ModeGuard();

 private:
  bool outer_grad_;
  bool outer_autocast_;
  c10::ScalarType outer_dtype_;
};

}  // namespace torchvet

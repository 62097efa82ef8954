#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "bridge/values.h"

namespace torchvet {

/// One result of an operator: a literal where the operands' types settle it, the type of a value,
/// or the types of a list's elements.
using Inferred = std::variant<Operand, Type, std::vector<Type>>;

/// The operator refuses operands of these shapes and dtypes, whatever their elements.
class ShapeError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Works out result types on meta tensors. Much of PyTorch's meta support is written in Python, so
/// an operator without a C++ meta kernel runs on zeros instead.
class ShapeInference {
 public:
  /// Nothing if the operands' types say too little. Throws ShapeError.
  std::optional<std::vector<Inferred>> infer(const TorchOperator& op, const Node& node);

 private:
  std::unordered_map<std::string, std::optional<std::vector<Inferred>>> answered_;
};

}  // namespace torchvet

#pragma once

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>

#include <functional>
#include <map>

#include "bridge/model.h"
#include "frontend/shapes.h"

namespace torchvet {

/// Builds a model's graph for either format. A call whose result follows from literals and shapes
/// is folded; any other becomes a node with typed results.
class Builder {
 public:
  explicit Builder(Model& model) : block(&model.graph.body), model_(model) {}

  Graph& graph() { return model_.graph; }

  /// The value for a tensor that the model holds. Tied tensors, which show the same memory in the
  /// same way, get the same one. The strongest kind and its first name win.
  Value* module_tensor(const at::Tensor& data, ModuleTensor::Kind kind, const std::string& name);
  /// As above for a tensor without data, which cannot be tied.
  Value* module_tensor(Type type, ModuleTensor::Kind kind, const std::string& name,
                       bool requires_grad);
  /// Null for a value that is no module tensor.
  ModuleTensor* tensor_of(const Value& value);

  /// Adds a node, without results yet, to the current block.
  Node& emit(std::string_view op, std::vector<Operand> operands);
  Value* emit(std::string_view op, std::vector<Operand> operands, Type result);

  /// Whether result types are to be completed, or were seen in a real call.
  enum class Types : uint8_t { Infer, Observed };

  /// Calls an operator with operands in its schema's order, and returns an operand for each result.
  /// `expected` is what the archive says of the results; they are inferred where it is incomplete.
  /// Throws InputError if the operands cannot fit.
  std::vector<Operand> call(const std::string& op, const std::string& overload,
                            std::vector<Operand> operands, std::vector<Inferred> expected,
                            Types types = Types::Infer);

  /// Whether autograd would track the value, for code that asks.
  bool requires_grad(const Value& value) const { return tracked_.contains(&value); }

  /// Removes the nodes that only folding had a use for.
  void finish();

  Block* block;  ///< Where nodes go.
  bool grad_enabled = true;
  std::optional<DType> autocast;
  std::function<Location()> locate = [] { return Location{}; };

 private:
  std::optional<Stack> compute(const TorchOperator& op, const Node& node) const;
  std::vector<Inferred> infer(const TorchOperator& op, const Node& node,
                              std::vector<Inferred> expected);
  std::vector<Operand> add_results(Node& node, const std::vector<Inferred>& results);
  void track(const Node& node);

  Model& model_;
  ShapeInference shapes_;
  std::map<std::string, Value*> by_memory_;
  llvm::DenseMap<const Value*, size_t> tensor_indices_;
  /// The tensors without dimensions in which a trace does its arithmetic on sizes.
  llvm::DenseMap<const Value*, at::Tensor> numbers_;
  llvm::DenseMap<const Value*, Value*> reshaped_in_place_;
  llvm::DenseSet<const Value*> tracked_;
  /// Types have no layout, so what an operator does to dense stand-ins may then not be what it
  /// does.
  bool has_sparse_ = false;
};

/// " (model.py:12)", or "" without a line.
std::string place_of(const Location& location);

}  // namespace torchvet

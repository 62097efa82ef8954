#pragma once

#include <ATen/core/ivalue.h>
#include <llvm/ADT/DenseMap.h>

#include "frontend/builder.h"

namespace torchvet::script {

using c10::IValue;

/// TorchScript values during lowering. What is known stays an ordinary IValue, so LibTorch's own
/// builtins can work on lists and dicts. What only a run will tell is a capsule that holds an IR
/// value, and can be an element like any other.
IValue dynamic(Value* value);
/// Stands for the result of a branch that raises.
inline IValue uninitialised() { return dynamic(nullptr); }
/// Null for a known value.
Value* value_in(const IValue& symbol);
inline bool is_dynamic(const IValue& symbol) { return symbol.isCapsule(); }

/// Turns symbols into operands, and keeps track of the lists, dicts and attributes that are changed
/// under a condition that only a run will settle. Those move into the graph.
class Symbols {
 public:
  explicit Symbols(Builder& builder) : builder_(builder) {}

  /// Notes that a container or object was made in the current block.
  IValue created(IValue symbol);
  /// The symbol, or its IR value if it has moved into the graph.
  IValue current(const IValue& symbol) const;
  /// To call before changing a list or dict: moves it into the graph if an outer block made it.
  IValue for_writing(const IValue& container);

  IValue attribute(const IValue& object, const std::string& name, const c10::Type& type);
  void set_attribute(const IValue& object, const std::string& name, const IValue& value);

  /// For reading only: a list becomes a list of operands.
  Operand operand(const IValue& symbol);
  /// For a value that leaves a block or is written to: a list keeps its identity.
  Operand lasting_operand(const IValue& symbol);
  IValue symbol(const Operand& operand, const c10::TypePtr& type);

  /// `elements_of`, within a limit for the whole model: lists that hold the same list many times
  /// grow exponentially when they are written out.
  Stack unpacked(const IValue& container);

  /// A point in the lowering, for `has_moved`.
  size_t tick() { return ++clock_; }
  /// Whether something that existed at that point has since moved into the graph. A loop body that
  /// was lowered meanwhile may have read it as known.
  bool has_moved(size_t point) const;

  bool is_frozen = false;  ///< Whether nameless tensors are weights rather than stray attributes.

 private:
  struct Home {
    IValue keep_alive;
    Block* block = nullptr;
    Value* value = nullptr;
    size_t made_at = 0;
  };

  Block* home_of(const IValue& symbol) const;
  void note_move(const IValue& symbol);
  Value* move_into_graph(const IValue& container);
  Value* cell(const IValue& object, size_t slot) const;

  Builder& builder_;
  llvm::DenseMap<const void*, Home> homes_;
  llvm::DenseMap<std::pair<const void*, size_t>, Value*> cells_;
  llvm::DenseMap<std::pair<const void*, size_t>, Value*> saved_tensors_;
  std::vector<std::pair<size_t, size_t>> moves_;  ///< When each was made, and when it moved.
  size_t clock_ = 0;
  size_t unpacked_ = 0;
  int depth_ = 0;
};

}  // namespace torchvet::script

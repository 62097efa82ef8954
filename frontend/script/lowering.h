#pragma once

#include <llvm/ADT/DenseMap.h>

#include <deque>
#include <functional>

#include "frontend/script/source_map.h"
#include "frontend/script/symbols.h"

namespace torch::jit {
struct Block;
struct Function;
struct Node;
struct Value;
}  // namespace torch::jit

namespace torchvet::script {

/// The model raises, whatever its inputs hold.
struct Raised : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Evaluates TorchScript as far as shapes and attributes allow, and leaves the rest as IR. Calls
/// are inlined, branches on known conditions vanish, and loops with known bounds are unrolled.
///
/// Its three source files hold the statements, the control flow and the operator calls.
class Lowering {
 public:
  Lowering(Builder& builder, Symbols& symbols, SourceMap& sources);

  IValue call(torch::jit::Function& function, const Stack& arguments);

  /// Each module object's path, as `named_modules()` spells it.
  llvm::DenseMap<const void*, std::string> module_paths;
  /// Is told each attribute that a branch which is not taken would read.
  std::function<void(const IValue&)> on_skipped_read;
  /// Where the model was saved. Autocast for another kind of device has no effect on it.
  std::string device_type = "cpu";

 private:
  using JitNode = torch::jit::Node;
  using JitBlock = torch::jit::Block;

  struct Activation {
    std::string function;
    std::string module_path;
    llvm::DenseMap<const torch::jit::Value*, IValue> symbols;
    const JitNode* node = nullptr;
  };

  Location locate();
  IValue get(const torch::jit::Value* value);
  void set(const torch::jit::Value* value, IValue symbol);
  Stack inputs_of(const JitNode& node);
  void set_outputs(const JitNode& node, const Stack& symbols);

  Stack run(const JitBlock& block, const Stack& arguments);
  void lower(const JitNode& node);
  void lower_method_call(const JitNode& node, const Stack& inputs);
  void lower_unpack(const JitNode& node, const IValue& sequence);
  void lower_context(const JitNode& node, const IValue& manager);
  IValue lower_instance_test(const JitNode& node, const IValue& symbol);

  Stack lower_if(const JitNode& node, const IValue& condition);
  Stack lower_branches(const JitNode& node, const Operand& condition);
  /// Lowers into a block of its own. Nothing if the block always raises.
  std::optional<Stack> run_in(Block& target, const JitBlock& block, const Stack& arguments);
  IValue merge(const IValue& a, const IValue& b, const c10::TypePtr& type, Node& branches);
  void note_skipped(const JitBlock& block);
  Stack lower_loop(const JitNode& node, Stack inputs);
  Stack lower_open_loop(const JitNode& node, const Stack& inputs, int64_t trips_done);

  Stack lower_operator(const JitNode& node, Stack inputs);
  std::optional<IValue> answer_query(const JitNode& node, const Stack& inputs);
  Stack emit_call(const JitNode& node, const std::string& op, const std::string& overload,
                  const Stack& inputs, const c10::FunctionSchema* schema);

  Builder& builder_;
  Symbols& symbols_;
  SourceMap& sources_;
  std::deque<Activation> activations_;
  std::deque<Block> loop_bodies_;  ///< Symbols tell blocks apart by address, so none is reused.
  std::vector<std::optional<DType>> outer_autocasts_;
  size_t steps_ = 0;
};

}  // namespace torchvet::script

#include "frontend/composites.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <llvm/ADT/STLExtras.h>

#include "bridge/interception.h"
#include "frontend/inputs.h"

namespace torchvet {
namespace {

/// Turns the calls that a composite makes on meta tensors into calls on the builder.
class Recorder : public Interceptor {
 public:
  Recorder(Builder& builder, const Node& call) : builder_(builder), call_(call) {}

  void intercept(const c10::OperatorHandle& op, Stack& stack) override {
    record(op.schema(), stack);
  }

  c10::IValue stand_in(const Value& value) {
    if (value.type.kind == Type::Kind::Device) return c10::Device(at::kMeta);
    const at::Tensor tensor = value.type.is_tensor() ? placeholder(value.type) : at::Tensor();
    TORCH_CHECK(tensor.defined(), "a shape is unknown");
    values_.emplace_back(tensor, &builder_.graph().value(value.id));
    return tensor;
  }

  Operand operand_of(const c10::IValue& value) {
    if (value.isList()) {
      Operand::List list;
      for (const c10::IValue& element : value.toListRef()) list.push_back(operand_of(element));
      return {list};
    }
    if (value.isDevice()) return device();
    if (!value.isTensor()) {
      const auto literal = literal_of(value);
      TORCH_CHECK(literal, "an argument has no literal");
      return *literal;
    }
    const at::Tensor& tensor = value.toTensor();
    if (!tensor.defined()) return {};
    for (const auto& [known, ir_value] : llvm::reverse(values_)) {
      if (known.is_same(tensor)) return {ir_value};
    }
    TORCH_CHECK(tensor.dim() == 0 && tensor.is_cpu(), "a tensor was made outside the dispatcher");
    return operand_of(tensor.item());
  }

 private:
  /// What the composite makes goes with its own device argument, or else with its first tensor.
  Operand device() {
    if (!call_.operand("device").is_none() || values_.empty()) return call_.operand("device");
    return builder_.call("prim.device", "", {{values_[0].second}}, {Type{Type::Kind::Device}})[0];
  }

  void record(const c10::FunctionSchema& schema, Stack& stack) {
    const auto arguments = torch::jit::last(stack, schema.arguments().size()).vec();
    torch::jit::drop(stack, arguments.size());
    std::vector<Operand> operands;
    for (const c10::IValue& argument : arguments) operands.push_back(operand_of(argument));
    std::vector<Inferred> expected;
    for (const c10::Argument& result : schema.returns())
      expected.emplace_back(type_of(*result.type()));
    const auto results = builder_.call(op_name(schema), schema.overload_name(), operands, expected);

    for (size_t i = 0; i < schema.returns().size(); ++i) {
      c10::IValue result =
          to_ivalue(results.at(i), [&](const Value& value) { return stand_in(value); });
      // An in-place operator has to return the very tensor that it was given.
      const c10::AliasInfo* alias = schema.returns()[i].alias_info();
      for (size_t j = 0; alias != nullptr && alias->isWrite() && j < arguments.size(); ++j) {
        const c10::AliasInfo* given = schema.arguments()[j].alias_info();
        if (given == nullptr || *given != *alias) continue;
        TORCH_CHECK(arguments[j].toTensor().sizes() == result.toTensor().sizes(),
                    "it resizes in place");
        values_.back().first = (result = arguments[j]).toTensor();
      }
      stack.push_back(std::move(result));
    }
  }

  Builder& builder_;
  const Node& call_;
  std::vector<std::pair<at::Tensor, Value*>> values_;
};

}  // namespace

std::optional<std::vector<Operand>> call_through_parts(Builder& builder, const TorchOperator& op,
                                                       const Node& call) {
  const auto handle = c10::Dispatcher::singleton().findSchema(op.schema().operator_name());
  // Autocast may treat the whole otherwise than its parts.
  if (!handle || !is_composite(*handle) || op.schema().returns().empty() ||
      (call.autocast && handle->hasKernelForDispatchKey(c10::DispatchKey::AutocastCPU))) {
    return std::nullopt;
  }
  const size_t nodes_before = builder.block->nodes.size();
  try {
    Recorder recorder(builder, call);
    Stack stack = stack_for(
        op, call.arguments, [&](const Value& v) { return recorder.stand_in(v); }, at::kMeta);
    call_in_parts(*handle, stack, recorder);
    std::vector<Operand> results;
    for (const c10::IValue& result : stack) results.push_back(recorder.operand_of(result));
    return results;
  } catch (const std::exception&) {
    builder.block->nodes.resize(nodes_before);
    return std::nullopt;
  }
}

}  // namespace torchvet

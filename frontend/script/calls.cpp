#include <llvm/ADT/STLExtras.h>
#include <torch/csrc/jit/ir/ir.h>

#include <ranges>

#include "frontend/script/lowering.h"
#include "ir/text.h"

namespace torchvet::script {
namespace {

namespace jit = torch::jit;

/// They return nothing, and the analysis has no use for what they do.
constexpr std::string_view kDropped =
    "prim::Print aten::warn aten::save aten::manual_seed prim::AddStatValue";
constexpr std::string_view kCasts =
    "prim::unchecked_cast prim::unchecked_unwrap_optional aten::_unwrap_optional";
/// Reruns are on the CPU, with ordinary tensors.
constexpr std::string_view kNeverTrue =
    "prim::is_cuda prim::is_meta prim::is_mps prim::is_xpu prim::is_xla prim::is_nested "
    "prim::is_mkldnn prim::is_quantized prim::is_vulkan";

bool is_opaque(const IValue& symbol) { return is_dynamic(symbol) || symbol.isTensor(); }

/// Whether a builtin can be given the symbol: it may hold capsules only where any type would do.
bool fits(const IValue& symbol, const c10::Type& type) {
  if (type.kind() == c10::TypeKind::VarType || type.kind() == c10::TypeKind::AnyType) return true;
  if (type.kind() == c10::TypeKind::OptionalType)
    return symbol.isNone() || fits(symbol, *type.containedType(0));
  if (symbol.isList() && type.kind() == c10::TypeKind::ListType) {
    return llvm::all_of(symbol.toListRef(), [&](const IValue& element) {
      return fits(element, *type.containedType(0));
    });
  }
  return !is_opaque(symbol);
}

bool can_run_now(const TorchOperator& op, const Stack& inputs) {
  const c10::FunctionSchema& schema = op.schema();
  const bool makes_tensor = llvm::any_of(schema.returns(), [](const c10::Argument& result) {
    const c10::TypePtr& type = result.type();
    return (type->kind() == c10::TypeKind::ListType ? type->containedType(0) : type)->kind() ==
           c10::TypeKind::TensorType;
  });
  if (op.is_tensor_kernel() || makes_tensor || (!inputs.empty() && is_opaque(inputs[0])))
    return false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool ok = i < schema.arguments().size() ? fits(inputs[i], *schema.arguments()[i].type())
                                                  : !is_opaque(inputs[i]);
    if (!ok) return false;
  }
  return true;
}

bool is_written(const c10::FunctionSchema* schema, size_t index) {
  const bool named = schema != nullptr && index < schema->arguments().size();
  const c10::AliasInfo* alias = named ? schema->arguments()[index].alias_info() : nullptr;
  return alias != nullptr && alias->isWrite();
}

}  // namespace

/// Questions about the mode, about where a tensor lives, and about None.
std::optional<IValue> Lowering::answer_query(const JitNode& node, const Stack& inputs) {
  const std::string_view name = node.kind().toQualString();
  if (name == "aten::is_grad_enabled") return builder_.grad_enabled;
  if (name == "aten::is_autocast_cpu_enabled") return builder_.autocast.has_value();
  if (name == "aten::set_grad_enabled") {
    builder_.grad_enabled = !inputs[0].isBool() || inputs[0].toBool();
    return IValue();
  }
  if (has_word(kDropped, name)) return IValue();
  if (name == "torchvet::checked") return inputs[0];
  if (name == "prim::is_cpu" || has_word(kNeverTrue, name)) return name == "prim::is_cpu";
  if (name == "prim::requires_grad") {
    const Value* value = symbols_.operand(inputs[0]).value();
    return value != nullptr && builder_.requires_grad(*value);
  }
  if (name == "prim::TupleSlice" && inputs[0].isTuple()) {
    const auto elements = inputs[0].toTupleRef().elements().asArrayRef();
    const int64_t begin = node.i(c10::attr::beg);
    return c10::ivalue::Tuple::create(elements.slice(begin, node.i(c10::attr::end) - begin).vec());
  }
  const auto may_be_anything = [](const IValue& symbol) {
    return value_in(symbol) != nullptr && value_in(symbol)->type.kind == Type::Kind::Other;
  };
  if (has_word(kCasts, name)) {
    if (!may_be_anything(inputs[0])) return inputs[0];
    return dynamic(
        builder_.emit(op::kCast, {symbols_.operand(inputs[0])}, type_of(*node.output()->type())));
  }
  const bool tests_identity = name == "aten::__is__" || name == "aten::__isnot__";
  if (tests_identity && llvm::any_of(inputs, is_dynamic) &&
      llvm::none_of(inputs, may_be_anything)) {
    return (value_in(inputs[0]) == value_in(inputs[1])) == (name == "aten::__is__");
  }
  if (tests_identity && llvm::none_of(inputs, is_dynamic))
    return inputs[0].is(inputs[1]) == (name == "aten::__is__");
  return std::nullopt;
}

Stack Lowering::lower_operator(const JitNode& node, Stack inputs) {
  if (auto answer = answer_query(node, inputs)) return {std::move(*answer)};
  const c10::FunctionSchema* schema = node.maybeSchema();
  const std::string name =
      std::string(node.kind().ns().toUnqualString()) + "." + node.kind().toUnqualString();
  const std::string overload = schema == nullptr ? "" : schema->overload_name();
  const TorchOperator* op = TorchOperator::find(name, overload);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (is_written(schema, i)) inputs[i] = symbols_.for_writing(inputs[i]);
  }

  Stack stack = inputs;
  for (IValue& symbol : stack) {
    const Value* value = value_in(symbol);
    // A device keeps its origin as an element, but code that asks about it sees the CPU.
    if (value != nullptr && value->type.kind == Type::Kind::Device && !is_written(schema, 0))
      symbol = c10::Device(c10::kCPU);
  }
  if (op == nullptr || !can_run_now(*op, stack))
    return emit_call(node, name, op == nullptr ? "" : overload, inputs, schema);
  try {
    op->call(stack);
  } catch (const std::exception& error) {
    throw Raised(reason_of(error) + place_of(locate()));
  }
  for (const IValue& result : stack) {
    if (result.use_count() == 1) symbols_.created(result);
  }
  return stack;
}

Stack Lowering::emit_call(const JitNode& node, const std::string& op, const std::string& overload,
                          const Stack& inputs, const c10::FunctionSchema* schema) {
  std::vector<Operand> operands;
  for (size_t i = 0; i < inputs.size(); ++i) {
    // What a builtin changes has to be the same list afterwards. A kernel changes only its tensors.
    const bool changes_list = is_written(schema, i) && !node.getOperator().isC10Op();
    operands.push_back(changes_list ? symbols_.lasting_operand(inputs[i])
                                    : symbols_.operand(inputs[i]));
  }
  if (op == op::kDict)
    return {dynamic(builder_.emit(op, std::move(operands), {Type::Kind::Container}))};
  std::vector<Inferred> expected;
  for (const jit::Value* output : node.outputs()) expected.emplace_back(type_of(*output->type()));
  // A custom operator is declared with a result, whether it has one or not.
  if (overload.empty() && !node.kind().is_aten() && !node.kind().is_prim() && !node.hasUses())
    expected.clear();
  const std::vector<Operand> results =
      builder_.call(op, overload, std::move(operands), std::move(expected));
  Stack symbols;
  for (const auto& [result, output] : std::views::zip(results, node.outputs())) {
    symbols.push_back(symbols_.symbol(result, output->type()));
  }
  return symbols;
}

}  // namespace torchvet::script

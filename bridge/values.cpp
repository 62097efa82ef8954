#include "bridge/values.h"

#include <ATen/ScalarOps.h>
#include <ATen/core/jit_type.h>
#include <llvm/ADT/STLExtras.h>

#include "ir/error.h"
#include "ir/text.h"

namespace torchvet {
namespace {

constexpr int kDeepestNesting = 64;

c10::TypePtr element_type(const c10::IValue& element) {
  return element.isTensor() ? c10::TensorType::get() : element.type();
}

/// Any if they differ, or if there are none.
c10::TypePtr common_type(c10::ArrayRef<c10::IValue> elements) {
  const bool alike = !elements.empty() && llvm::all_of(elements, [&](const c10::IValue& element) {
    return *element_type(element) == *element_type(elements[0]);
  });
  return alike ? element_type(elements[0]) : c10::AnyType::get();
}

/// The IR's lists have no element type, which builtins such as `torch.tensor` and `sort` go by.
/// They are typed in place, since a builtin may change them.
void settle_element_type(const c10::IValue& value) {
  if (!value.isList() || value.toList().elementType()->kind() != c10::TypeKind::AnyType) return;
  llvm::for_each(value.toListRef(), settle_element_type);
  const c10::TypePtr common = common_type(value.toListRef());
  if (common->kind() != c10::TypeKind::NoneType) value.toList().unsafeSetElementType(common);
}

/// Converts what Python would convert on a call: a number for a tensor or a float, and a list of
/// another element type.
c10::IValue coerced(c10::IValue value, c10::TypePtr type, c10::Device device) {
  if (value.isDevice()) return device;
  if (value.isNone()) return value;
  if (const auto optional = type->cast<c10::OptionalType>()) type = optional->getElementType();
  if (type->kind() == c10::TypeKind::TensorType && value.isScalar()) {
    return at::native::wrapped_scalar_tensor(value.toScalar());
  }
  if (type->kind() == c10::TypeKind::FloatType && value.isScalar())
    return value.toScalar().toDouble();
  if (type->kind() == c10::TypeKind::IntType && value.isBool()) return int64_t{value.toBool()};
  if (type->kind() == c10::TypeKind::BoolType && value.isInt()) return value.toInt() != 0;
  const auto list_type = type->cast<c10::ListType>();
  if (list_type) settle_element_type(value);
  if (!list_type || list_type->hasFreeVariables()) return value;
  const c10::TypePtr& wanted = list_type->getElementType();
  if (value.isList() && *value.toList().elementType() == *wanted) return value;
  c10::impl::GenericList list(wanted);
  for (const c10::IValue& element : value.isList() ? value.toListRef() : c10::ArrayRef(value)) {
    list.push_back(coerced(element, wanted, device));
  }
  return list;
}

c10::IValue map_nested(
    const c10::IValue& value, const std::string& path, int depth,
    llvm::function_ref<c10::IValue(const c10::IValue&, const std::string&)> leaf) {
  if (depth >= kDeepestNesting) {
    throw InputError(
        format("an input, output or attribute is nested more than {0} levels deep; flatten it",
               kDeepestNesting));
  }
  const auto inner = [&](const c10::IValue& element, const std::string& key) {
    return map_nested(element, path + "." + key, depth + 1, leaf);
  };
  if (value.isTuple()) {
    Stack elements;
    for (const c10::IValue& element : value.toTupleRef().elements()) {
      elements.push_back(inner(element, std::to_string(elements.size())));
    }
    return c10::ivalue::Tuple::create(std::move(elements));
  }
  if (value.isList()) {
    c10::impl::GenericList list(c10::AnyType::get());
    for (const c10::IValue& element : value.toListRef())
      list.push_back(inner(element, std::to_string(list.size())));
    return list;
  }
  if (!value.isGenericDict()) return leaf(value, path);
  c10::impl::GenericDict dict(value.toGenericDict().keyType(), c10::AnyType::get());
  for (const auto& entry : value.toGenericDict()) {
    const c10::IValue& key = entry.key();
    dict.insert(key, inner(entry.value(), key.isString() ? key.toStringRef() : c10::str(key)));
  }
  return dict;
}

}  // namespace

Type type_of(const at::Tensor& tensor) {
  if (!tensor.defined()) return Type::tensor();
  if (tensor.is_nested()) return Type::tensor(from_torch(tensor.scalar_type()));
  return Type::tensor(from_torch(tensor.scalar_type()),
                      Shape(tensor.sizes().begin(), tensor.sizes().end()));
}

Type type_of(const c10::Type& type) {
  using enum c10::TypeKind;
  switch (type.kind()) {
    case TensorType:
      return Type::tensor();
    case BoolType:
    case SymBoolType:
      return Type::scalar(DType::Bool);
    case IntType:
    case SymIntType:
      return Type::scalar(DType::Int64);
    case FloatType:
    case SymFloatType:
    case NumberType:
      return Type::scalar(DType::Float64);
    case DeviceObjType:
      return {Type::Kind::Device};
    case ListType:
    case TupleType:
    case DictType:
      return {Type::Kind::Container};
    default:
      return {};
  }
}

std::optional<Operand> literal_of(const c10::IValue& value) {
  if (value.isNone()) return Operand{};
  if (value.isBool()) return Operand{value.toBool()};
  if (value.isInt()) return Operand{value.toInt()};
  if (value.isDouble()) return Operand{value.toDouble()};
  if (value.isComplexDouble()) return Operand{std::complex<double>(value.toComplexDouble())};
  if (value.isString()) return Operand{value.toStringRef()};
  if (value.isDevice()) return Operand{Device{value.toDevice().str()}};
  if (!value.isList()) return std::nullopt;
  Operand::List list;
  for (const c10::IValue& element : value.toListRef()) {
    auto literal = literal_of(element);
    if (!literal) return std::nullopt;
    list.push_back(std::move(*literal));
  }
  return Operand{std::move(list)};
}

c10::IValue to_ivalue(const Operand& operand, ValueLookup lookup) {
  if (const Value* value = operand.value()) return lookup(*value);
  if (const auto* integer = operand.as<int64_t>()) return *integer;
  if (const auto* flag = operand.as<bool>()) return *flag;
  if (const auto* real = operand.as<double>()) return *real;
  if (const auto* complex = operand.as<std::complex<double>>())
    return c10::complex<double>(*complex);
  if (const auto* string = operand.as<std::string>()) return *string;
  if (const auto* dtype = operand.as<DType>()) return to_torch(*dtype);
  if (const auto* device = operand.as<Device>()) return c10::Device(device->name);
  const auto* operands = operand.as<Operand::List>();
  if (operands == nullptr) return {};
  Stack elements;
  for (const Operand& element : *operands) elements.push_back(to_ivalue(element, lookup));
  c10::impl::GenericList list(common_type(elements));
  for (c10::IValue& element : elements) list.push_back(std::move(element));
  return list;
}

Stack stack_for(const TorchOperator& op, llvm::ArrayRef<Argument> arguments, ValueLookup lookup,
                c10::Device device) {
  const std::vector<c10::Argument>& formals = op.schema().arguments();
  TORCH_CHECK(arguments.size() <= formals.size() || op.schema().is_vararg(), op.schema().name(),
              " is given too many arguments");
  Stack stack;
  stack.reserve(std::max(formals.size(), arguments.size()));
  for (const Argument& argument : arguments) stack.push_back(to_ivalue(argument.operand, lookup));
  for (size_t i = 0; i < formals.size(); ++i) {
    if (i == stack.size()) stack.push_back(formals[i].default_value().value_or(c10::IValue()));
    const bool is_device = formals[i].name() == "device" && op.schema().name() != "aten::device";
    const bool unpinned = formals[i].name() == "pin_memory" && stack[i].isBool();
    stack[i] = is_device  ? device
               : unpinned ? c10::IValue(false)
                          : coerced(std::move(stack[i]), formals[i].type(), device);
  }
  // `torch.tensor([])` needs an element type, and has no element to take it from.
  const bool from_list =
      op.schema().name() == "aten::tensor" || op.schema().name() == "aten::as_tensor";
  if (from_list && stack[0].isList() && stack[0].toListRef().empty())
    stack[0] = c10::List<double>();
  return stack;
}

Stack spread_results(Stack results, const Node& node) {
  const bool keeps_lists = llvm::any_of(node.results, [](const Value* result) {
    return result->type.kind == Type::Kind::Container || result->type.kind == Type::Kind::Other;
  });
  if (keeps_lists || llvm::none_of(results, [](const c10::IValue& v) { return v.isList(); }))
    return results;
  Stack spread;
  for (const c10::IValue& result : results) {
    llvm::append_range(spread, result.isList() ? result.toListRef() : c10::ArrayRef(result));
  }
  return spread;
}

Stack elements_of(const c10::IValue& container) {
  if (container.isList()) return container.toListRef().vec();
  if (container.isTuple()) return container.toTupleRef().elements().vec();
  if (container.isObject()) return container.toObjectRef().slots();
  Stack pairs;
  if (!container.isGenericDict()) return pairs;
  for (const auto& entry : container.toGenericDict())
    pairs.insert(pairs.end(), {entry.key(), entry.value()});
  return pairs;
}

std::vector<at::Tensor> tensors_or_undefined(const Stack& values) {
  std::vector<at::Tensor> tensors;
  tensors.reserve(values.size());
  for (const c10::IValue& value : values)
    tensors.push_back(value.isTensor() ? value.toTensor() : at::Tensor());
  return tensors;
}

c10::IValue map_leaves(
    const c10::IValue& value, const std::string& path,
    llvm::function_ref<c10::IValue(const c10::IValue&, const std::string&)> leaf) {
  return map_nested(value, path, 0, leaf);
}

}  // namespace torchvet

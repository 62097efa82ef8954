#include "frontend/builder.h"

#include <ATen/core/jit_type.h>
#include <llvm/ADT/STLExtras.h>

#include <algorithm>

#include "frontend/composites.h"
#include "ir/error.h"
#include "ir/op_table.h"
#include "ir/text.h"

namespace torchvet {
namespace {

bool is_complete(const Type& type) {
  return type.is_tensor() && type.dtype != DType::Unknown && type.shape &&
         !std::ranges::contains(*type.shape, kUnknownSize);
}

bool is_complete(const Inferred& result) {
  if (const auto* types = std::get_if<std::vector<Type>>(&result)) {
    return llvm::all_of(*types, [](const Type& type) { return is_complete(type); });
  }
  return std::holds_alternative<Type>(result) && is_complete(std::get<Type>(result));
}

Argument bind(const c10::Argument& formal, Operand operand, bool on_containers) {
  c10::TypePtr type = formal.real_type();
  if (const auto optional = type->cast<c10::OptionalType>()) type = optional->getElementType();
  const bool is_dtype = type->kind() == c10::TypeKind::ScalarTypeType || formal.name() == "dtype";
  if (const auto* number = operand.as<int64_t>(); number != nullptr && is_dtype) {
    operand = {static_cast<DType>(*number)};
  }
  const c10::AliasInfo* alias = formal.alias_info();
  Access access = alias != nullptr || on_containers ? Access::View : Access::Read;
  if (alias != nullptr && alias->isWrite()) access = Access::Write;
  return {formal.name(), std::move(operand), access};
}

/// Without shapes, an operator still says something about its result's dtype.
void settle_dtype(const Node& node, Type& result) {
  if (!result.is_tensor() || result.dtype != DType::Unknown) return;
  if (const auto* dtype = node.operand("dtype").as<DType>()) {
    result.dtype = *dtype;
  } else if (node.is_any_of(
                 "eq ne lt le gt ge isnan isinf isfinite logical_not logical_and logical_or")) {
    result.dtype = DType::Bool;
  } else if (node.is_any_of("linear conv1d conv2d conv3d _convolution embedding")) {
    const Value* weight = node.operand("weight").value();
    if (weight != nullptr) result.dtype = node.autocast.value_or(weight->type.dtype);
  } else if (node.spec != nullptr && node.spec->form == Form::Movement &&
             node.input(0) != nullptr && node.input(0)->type.is_tensor() &&
             !node.spec->device_operand && node.results.empty() &&
             !is_complex(node.input(0)->type.dtype)) {
    result.dtype = node.input(0)->type.dtype;
  }
}

/// An operator without a schema is taken to write to its first operand if its name says so, and to
/// every tensor that the graph has computed if it returns nothing. Returns its results.
std::vector<Inferred> assume_writes(Node& node, std::vector<Inferred> expected) {
  const bool returns_nothing =
      expected.empty() || (expected.size() == 1 && expected[0] == Inferred(Type{}));
  if (!returns_nothing) {
    if (node.op.ends_with('_') && node.input(0) != nullptr)
      node.arguments[0].access = Access::Write;
    return expected;
  }
  std::vector<Inferred> written;
  for (Argument& argument : node.arguments) {
    const Value* value = argument.operand.value();
    if (value == nullptr || value->producer == nullptr || !value->type.is_tensor()) continue;
    argument.access = Access::Write;
    written.emplace_back(value->type);
  }
  return written.empty() ? expected : written;
}

}  // namespace

std::string place_of(const Location& location) {
  const Frame* frame = location.user_frame();
  return frame == nullptr ? "" : format(" ({0}:{1})", frame->file, frame->line);
}

Value* Builder::module_tensor(Type type, ModuleTensor::Kind kind, const std::string& name,
                              bool requires_grad) {
  Value* value = graph().new_value(std::move(type));
  tensor_indices_[value] = graph().tensors.size();
  ModuleTensor& tensor = graph().tensors.emplace_back(
      ModuleTensor{.kind = kind, .value = value, .requires_grad = requires_grad});
  if (!name.empty()) tensor.names.push_back(name);
  if (requires_grad) tracked_.insert(value);
  model_.tensors.emplace_back();
  return value;
}

Value* Builder::module_tensor(const at::Tensor& data, ModuleTensor::Kind kind,
                              const std::string& name) {
  has_sparse_ |= data.layout() != at::kStrided;
  const bool has_memory = data.has_storage() && data.numel() > 0 && !data.is_meta() &&
                          !data.key_set().has(c10::DispatchKey::Python);
  Value*& value =
      by_memory_[has_memory ? c10::str(data.const_data_ptr(), data.sizes(), data.strides(),
                                       data.scalar_type(), data.requires_grad())
                            : c10::str(data.unsafeGetTensorImpl())];
  if (value == nullptr) {
    value = module_tensor(type_of(data), kind, name, data.requires_grad());
    model_.tensors.back() = data;
    graph().tensors.back().storage = storage_of(data);
    if (kind == ModuleTensor::Kind::Constant && data.dim() == 0) numbers_[value] = data;
    return value;
  }
  ModuleTensor& tensor = *tensor_of(*value);
  const bool only_repeats = kind == ModuleTensor::Kind::Attribute && tensor.is_registered();
  if (!name.empty() && !only_repeats && !std::ranges::contains(tensor.names, name)) {
    tensor.names.insert(kind < tensor.kind ? tensor.names.begin() : tensor.names.end(), name);
    tensor.kind = std::min(kind, tensor.kind);
    numbers_.erase(value);
  }
  return value;
}

ModuleTensor* Builder::tensor_of(const Value& value) {
  const auto found = tensor_indices_.find(&value);
  return found == tensor_indices_.end() ? nullptr : &graph().tensors[found->second];
}

Node& Builder::emit(std::string_view op, std::vector<Operand> operands) {
  Node& node = *block->nodes.emplace_back(graph().new_node(op));
  // A container holds its elements, not copies of them.
  const bool shares = node.spec != nullptr && node.spec->form == Form::Movement;
  for (Operand& operand : operands) {
    node.arguments.push_back(
        {.operand = std::move(operand), .access = shares ? Access::View : Access::Read});
  }
  node.location = locate();
  return node;
}

Value* Builder::emit(std::string_view op, std::vector<Operand> operands, Type result) {
  return graph().add_result(emit(op, std::move(operands)), std::move(result));
}

std::vector<Operand> Builder::call(const std::string& op, const std::string& overload,
                                   std::vector<Operand> operands, std::vector<Inferred> expected,
                                   Types types) {
  const TorchOperator* kernel = TorchOperator::find(op, overload);
  has_sparse_ |= op.contains("sparse");
  Node draft{.op = op,
             .overload = overload,
             .spec = kernel == nullptr ? nullptr : find_op(op, overload),
             .grad_enabled = grad_enabled,
             .autocast = autocast};
  for (Operand& operand : operands) {
    operand.replace_values([&](Value& value) {
      Value* latest = &value;
      while (Value* next = reshaped_in_place_.lookup(latest)) latest = next;
      return latest;
    });
    const size_t index = draft.arguments.size();
    if (kernel == nullptr || index >= kernel->schema().arguments().size()) {
      draft.arguments.push_back({.operand = std::move(operand)});
      continue;
    }
    const c10::Argument& formal = kernel->schema().arguments()[index];
    draft.arguments.push_back(bind(formal, std::move(operand), formal.type()->hasFreeVariables()));
  }

  std::optional<Stack> computed = kernel == nullptr ? std::nullopt : compute(*kernel, draft);
  std::vector<Inferred> results;
  if (computed) {
    for (const c10::IValue& value : *computed) {
      results.push_back(value.isTensor() ? Inferred(type_of(value.toTensor()))
                                         : literal_of(value).value_or(Operand{}));
    }
  } else {
    if (kernel == nullptr) {
      results = assume_writes(draft, std::move(expected));
    } else if (types == Types::Observed && !expected.empty()) {
      results = std::move(expected);
    } else {
      results = infer(*kernel, draft, std::move(expected));
    }
  }
  const auto is_literal = [](const Inferred& result) {
    return std::holds_alternative<Operand>(result);
  };
  if ((computed || !results.empty()) && llvm::all_of(results, is_literal))
    return add_results(draft, results);
  if (kernel != nullptr && draft.spec == nullptr && !has_sparse_) {
    if (auto parts = call_through_parts(*this, *kernel, draft)) return *parts;
  }

  Node& node = *block->nodes.emplace_back(graph().new_node(op, overload));
  draft.id = node.id;
  draft.location = locate();
  node = std::move(draft);
  std::vector<Operand> values = add_results(node, results);
  track(node);
  if (computed && node.results.size() == 1) {
    numbers_[node.results[0]] = computed->front().toTensor();
    if (node.arguments[0].access == Access::Write) numbers_.erase(node.input(0));
  }
  return values;
}

/// Runs an operator on Python values, or arithmetic on tensors that stand for such.
std::optional<Stack> Builder::compute(const TorchOperator& op, const Node& node) const {
  bool known = true;
  bool on_tensors = false;
  node.for_each_input([&](const Value& input) {
    known &= numbers_.count(&input) != 0;
    on_tensors = true;
  });
  const bool makes_tensors = llvm::any_of(op.schema().returns(), [](const c10::Argument& result) {
    return result.type()->kind() == c10::TypeKind::TensorType ||
           !result.type()->containedTypes().empty();
  });
  const bool stays_small =
      node.spec != nullptr && !node.spec->is_random &&
      (node.spec->form == Form::Elementwise || node.is_any_of("NumToTensor to detach"));
  const bool in_a_block = block != &model_.graph.body;
  const bool writes = !node.arguments.empty() && node.arguments[0].access == Access::Write;
  if (!known || (makes_tensors && !stays_small) || (writes && in_a_block) ||
      node.op == "prim.device" || (op.is_tensor_kernel() && !on_tensors && makes_tensors)) {
    return std::nullopt;
  }
  try {
    const ModeGuard mode(false, std::nullopt);
    Stack stack = stack_for(
        op, node.arguments, [&](const Value& value) { return numbers_.lookup(&value).clone(); },
        c10::kCPU);
    op.call(stack);
    return stack;
  } catch (const std::exception&) {  // The node stays, and raises when it is run.
    return std::nullopt;
  }
}

std::vector<Inferred> Builder::infer(const TorchOperator& op, const Node& node,
                                     std::vector<Inferred> expected) {
  if (op.schema().returns().empty()) {
    expected.clear();
    for (const Argument& argument : node.arguments) {
      if (argument.access != Access::Write) continue;
      argument.operand.for_each_value(
          [&](const Value& written) { expected.emplace_back(written.type); });
    }
    return expected;
  }
  if (llvm::all_of(expected, [](const Inferred& result) { return is_complete(result); }) &&
      !expected.empty()) {
    return expected;
  }
  try {
    if (auto inferred = shapes_.infer(op, node)) return std::move(*inferred);
  } catch (const ShapeError& error) {
    if (block == &graph().body && !has_sparse_) {
      throw InputError(
          format("the inputs do not fit {0}{1}: {2}; give others with --example or --input",
                 node.base_name(), place_of(locate()), error.what()));
    }
  }
  if (auto* first = expected.empty() ? nullptr : std::get_if<Type>(expected.data()))
    settle_dtype(node, *first);
  return expected;
}

std::vector<Operand> Builder::add_results(Node& node, const std::vector<Inferred>& results) {
  std::vector<Operand> operands;
  for (const Inferred& result : results) {
    if (const auto* literal = std::get_if<Operand>(&result)) {
      operands.push_back(*literal);
    } else if (const auto* type = std::get_if<Type>(&result)) {
      operands.push_back({graph().add_result(node, *type)});
    } else {
      Operand::List list;
      for (const Type& element : std::get<std::vector<Type>>(result)) {
        list.push_back({graph().add_result(node, element)});
      }
      operands.push_back({std::move(list)});
    }
  }
  return operands;
}

void Builder::track(const Node& node) {
  bool from_tracked = false;
  node.for_each_input([&](const Value& input) { from_tracked |= requires_grad(input); });
  const bool passes =
      node.grad_enabled && (node.spec == nullptr || node.spec->gradient != Gradient::Cut);
  for (const Value* result : node.results) {
    if (from_tracked && passes && !is_integral(result->type.dtype)) tracked_.insert(result);
  }
  const Value* first = node.input(0);
  if (first == nullptr || node.results.size() != 1 || !first->type.is_tensor()) return;
  Value* result = node.results[0];
  if (node.arguments[0].access == Access::Read) return;
  // A write, or a view that one could come through, ends what is known of the number.
  if (!node.is_any_of("to detach")) numbers_.erase(first);
  if (node.arguments[0].access == Access::Write && is_complete(result->type) &&
      result->type != first->type && block == &graph().body) {
    reshaped_in_place_[first] = result;
  }
  const DType from = first->type.dtype;
  if (node.is_any_of("to type_as") && from != DType::Unknown &&
      result->type.dtype != DType::Unknown && from != result->type.dtype) {
    graph().node(node.id).arguments[0].access = Access::Read;
  }
}

void Builder::finish() {
  llvm::DenseSet<const Value*> used;
  const auto use = [&](const Value& value) { used.insert(&value); };
  const std::function<void(Block&)> sweep = [&](Block& swept) {
    for (const Operand& yielded : swept.yields) yielded.for_each_value(use);
    std::vector<Node*> kept;
    for (Node* node : llvm::reverse(swept.nodes)) {
      const bool pure =
          node->results.size() == 1 &&
          (node->op == "prim.device" || node->op == "prim.NumToTensor" ||
           (numbers_.count(node->results[0]) != 0 && node->arguments[0].access != Access::Write));
      if (pure && !used.contains(node->results[0])) continue;
      llvm::for_each(node->blocks, sweep);
      node->for_each_input(use);
      kept.push_back(node);
    }
    swept.nodes.assign(kept.rbegin(), kept.rend());
  };
  sweep(graph().body);
}

}  // namespace torchvet

#include "frontend/live/recorder.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <llvm/ADT/STLExtras.h>

#include <ranges>

#include "frontend/inputs.h"
#include "frontend/live/stand_in.h"
#include "ir/op_table.h"
#include "ir/text.h"

namespace torchvet {
namespace {

using Kind = ModuleTensor::Kind;

bool holds_tensors(const Stack& values) {
  bool found = false;
  for (const c10::IValue& value : values)
    for_each_tensor_in(value, [&](const at::Tensor&) { found = true; });
  return found;
}

/// `x.to(x.dtype)`, or dropout in eval mode, which gives back its very operand.
bool does_nothing(const c10::FunctionSchema& schema, const Stack& arguments, const Stack& results) {
  return !schema.is_mutable() && results.size() == 1 && results[0].isTensor() &&
         !arguments.empty() && arguments[0].isTensor() &&
         results[0].toTensor().is_same(arguments[0].toTensor());
}

/// What `print(tensor)` computes is no part of the model.
bool only_prints(const Location& location) {
  return llvm::any_of(*location.stack, [](const Frame& frame) {
    return frame.file.ends_with("torch/_tensor_str.py");
  });
}

/// Whether the sizes of a call's results could be others on other data.
bool sizes_follow_data(const c10::FunctionSchema& schema, const std::vector<Operand>& operands) {
  bool found = false;
  bool has_mask = false;
  for (const Operand& operand : operands) {
    operand.for_each_value([&](const Value& value) {
      found |= value.type.count() == kDataDependentSize;
      has_mask |= value.type.dtype == DType::Bool && &operand != operands.data();
    });
  }
  const TorchOperator* op = TorchOperator::find(op_name(schema), schema.overload_name());
  const bool is_dynamic =
      op != nullptr && op->has_dynamic_shape() && schema.name() != "aten::one_hot";
  return found || (is_dynamic && (has_mask || schema.name() != "aten::index"));
}

}  // namespace

Recorder::Recorder(LiveModel& live, const std::vector<HeldTensor>& protect, Model& model,
                   Recording& recording, bool on_stand_in)
    : LiveSession(live, protect), result_(model), recording_(recording), builder_(model) {
  builder_.locate = [this] { return location_; };
  model.graph.name = live.name;
  model.graph.capture = Capture::Live;
  model.graph.training = live.training;
  if (on_stand_in) stand_in_device_ = add_input(model, "device", {Type::Kind::Device}, {});
}

void Recorder::run(const std::vector<HeldTensor>& held, const std::vector<at::Tensor>& inputs) {
  for (const HeldTensor& one : held) add_held(one);
  for (const auto& [given, tensor] : std::views::zip(model_.inputs, inputs)) {
    values_.bind(tensor,
                 add_input(result_, given.first, type_of(tensor), StandIn::data_of(given.second)));
  }
  std::vector<at::Tensor> outputs;
  try {
    const Interception on(this);
    outputs = model_.forward(inputs);
  } catch (const ModelError&) {
    finish();  // The graph up to there may still be of use.
    throw;
  }
  for (const at::Tensor& output : outputs)
    builder_.graph().body.yields.push_back({value_of(output)});
  finish();
}

void Recorder::finish() {
  builder_.finish();
  recording_.tensors.resize(result_.tensors.size());
  for (at::Tensor& tensor : result_.tensors) {
    const bool readable = has_data(tensor) && stand_in_device_ == nullptr &&
                          !tensor.key_set().has(c10::DispatchKey::Python);
    tensor = readable ? tensor.detach().cpu() : at::Tensor();
  }
}

Value* Recorder::add_held(const HeldTensor& held) {
  // On the stand-in, what counts is whether it came along.
  const bool came_along = StandIn::holds(held.tensor) || held.kind == Kind::Parameter;
  const Kind moved = came_along ? Kind::Buffer : Kind::Attribute;
  Value* value = values_.find(held.tensor);
  const std::string name =
      held.name.empty() && (in_loss_ || StandIn::holds(held.tensor)) ? "(unnamed)" : held.name;
  if (stand_in_device_ == nullptr) {
    value = builder_.module_tensor(held.tensor, held.kind, held.name);
  } else if (value == nullptr || builder_.tensor_of(*value) == nullptr) {
    value =
        builder_.module_tensor(type_of(held.tensor), in_loss_ ? Kind::Buffer : moved, name, false);
  }
  ModuleTensor& tensor = *builder_.tensor_of(*value);
  tensor.optimized = held.optimized;
  tensor.requires_grad &= held.is_weight;
  recording_.tensors.resize(result_.tensors.size());
  if (!held.name.empty())
    recording_.tensors[&tensor - builder_.graph().tensors.data()] = held.tensor;
  values_.bind(held.tensor, value);
  return value;
}

/// A tensor that Python fills. If it may have come from other tensors, its elements are unknown.
Value* Recorder::add_constant(const at::Tensor& tensor) {
  if (StandIn::holds(tensor) || (in_loss_ && stand_in_device_ != nullptr))
    return add_held({"", Kind::Attribute, tensor});
  const bool is_item = tensor.numel() == 1 && tensor.is_floating_point() &&
                       python_floats_.contains(tensor.item<double>());
  Value* value = arrays_escaped_ || is_item
                     ? builder_.module_tensor(type_of(tensor), Kind::Constant, "", false)
                     : builder_.module_tensor(tensor.detach().clone(), Kind::Constant, "");
  values_.bind(tensor, value);
  return value;
}

Value* Recorder::value_of(const at::Tensor& tensor) {
  Value* value = values_.find(tensor);
  if (value != nullptr && value->producer == nullptr) return value;
  const bool is_new_weight = at::GradMode::is_enabled() && tensor.requires_grad() &&
                             tensor.is_leaf() && model_.is_parameter(tensor);
  const bool was_written =
      value != nullptr && llvm::any_of(recording_.tensors, [&](const at::Tensor& held) {
        return is_new_weight && held.is_same(tensor);
      });
  if (is_new_weight && !was_written) {
    if (value != nullptr) builder_.emit(op::kEscape, {{value}});
    return add_held({"", Kind::Attribute, tensor, std::nullopt, !in_loss_});
  }
  if (value != nullptr) return value;
  Value* twin = values_.find_twin(tensor);
  if (twin == nullptr) return add_held({"", Kind::Attribute, tensor, std::nullopt, false});
  value = builder_.call("prim.data", "", {{twin}}, {type_of(tensor)})[0].value();
  values_.bind(tensor, value);
  return value;
}

Operand Recorder::operand_of(const c10::IValue& argument) {
  if (argument.isList()) {
    Operand::List list;
    for (const c10::IValue& element : argument.toListRef()) list.push_back(operand_of(element));
    return {list};
  }
  if (argument.isDevice() && argument.toDevice().type() == StandIn::device().type() &&
      stand_in_device_ != nullptr) {
    return {stand_in_device_};
  }
  // A float that `.item()` gave is that tensor's value, and no constant.
  if (argument.isDouble() && python_floats_.contains(argument.toDouble()))
    return {python_floats_[argument.toDouble()]};
  if (!argument.isTensor()) return literal_of(argument).value_or(Operand{});
  const at::Tensor& tensor = argument.toTensor();
  if (!tensor.defined()) return {};
  return tensor.unsafeGetTensorImpl()->is_wrapped_number() ? operand_of(tensor.item())
                                                           : Operand{value_of(tensor)};
}

void Recorder::on_call(const c10::OperatorHandle& op, Stack& stack, const Site& site) {
  const auto run = [&] {
    return stand_in_device_ == nullptr ? op.callBoxed(stack) : StandIn::call(op, stack);
  };
  if (only_prints(location_)) return run();
  const c10::FunctionSchema& schema = op.schema();
  builder_.grad_enabled = at::GradMode::is_enabled();
  builder_.autocast = active_autocast();
  const bool lifts = schema.name() == "aten::lift_fresh";
  if (lifts) add_constant(stack[0].toTensor());
  const Stack arguments = stack;
  std::vector<Operand> operands;
  for (const c10::IValue& argument : arguments) operands.push_back(operand_of(argument));

  run();
  const bool is_bookkeeping = !holds_tensors(stack) && !schema.is_mutable() &&
                              find_op(op_name(schema), schema.overload_name()) == nullptr;
  if (is_bookkeeping || (!lifts && does_nothing(schema, arguments, stack))) return;
  add_node(schema, std::move(operands), arguments, stack, site);
}

void Recorder::add_node(const c10::FunctionSchema& schema, std::vector<Operand> operands,
                        const Stack& arguments, const Stack& results, const Site& site) {
  const bool open_sizes = stand_in_device_ == nullptr && sizes_follow_data(schema, operands);
  builder_.graph().is_one_path |= open_sizes;  // Python can read sizes unseen.
  const auto type_seen = [&](const at::Tensor& tensor) {
    return open_sizes ? Type::tensor(type_of(tensor).dtype) : type_of(tensor);
  };
  std::vector<Inferred> expected;
  for (const c10::IValue& result : results) {
    std::vector<Type> types;
    for_each_tensor_in(result,
                       [&](const at::Tensor& tensor) { types.push_back(type_seen(tensor)); });
    if (result.isTensorList()) {
      expected.emplace_back(std::move(types));
    } else {
      expected.emplace_back(result.isTensor() ? type_seen(result.toTensor())
                                              : type_of(*result.type()));
    }
  }
  const size_t nodes_before = builder_.block->nodes.size();
  const Value* first = operands.empty() ? nullptr : operands[0].value();
  const auto made = builder_.call(op_name(schema), schema.overload_name(), std::move(operands),
                                  std::move(expected),
                                  open_sizes ? Builder::Types::Infer : Builder::Types::Observed);
  if (builder_.block->nodes.size() == nodes_before) return;
  const Node& node = *builder_.block->nodes.back();
  recording_.nodes[site] = node.id;

  // An operator that returns nothing has its written arguments as results.
  Stack tensors = results;
  for (size_t i = 0; results.empty() && i < node.arguments.size(); ++i) {
    if (node.arguments[i].access == Access::Write) tensors.push_back(arguments[i]);
  }
  size_t next = 0;
  for (const c10::IValue& result : tensors) {
    if (result.isTensorList() || (result.isTensor() && result.toTensor().defined())) {
      for_each_tensor_in(result, [&](const at::Tensor& tensor) {
        if (next < node.results.size()) values_.bind(tensor, node.results[next++]);
      });
    } else {
      ++next;
    }
  }

  if (results.size() != 1 || !results[0].isScalar() || first == nullptr ||
      made[0].value() == nullptr)
    return;
  builder_.graph().is_one_path = true;
  builder_.emit(op::kEscape, {node.operand(0)});
  if (results[0].isBool()) follow_branch(made[0].value(), results[0].toBool());
  // A round number could just as well be a literal.
  const double number = results[0].isDouble() ? results[0].toDouble() : 0;
  if (std::isfinite(number) && std::fmod(number, 0x1p-10) != 0)
    python_floats_[number] = made[0].value();
}

/// The rest of the graph holds where the condition comes out as it did.
void Recorder::follow_branch(Value* condition, bool taken) {
  Node& branch = builder_.emit(op::kIf, {{condition}});
  branch.blocks.resize(2);
  Block* outer = std::exchange(builder_.block, &branch.blocks[taken ? 1 : 0]);
  builder_.emit(op::kRaise, {{std::string("a path that was not recorded")}});
  builder_.block = outer;
}

void Recorder::function_begins() { function_starts_.push_back(builder_.block->nodes.size()); }

void Recorder::function_ends(const std::vector<at::Tensor>& inputs,
                             const std::vector<at::Tensor>& outputs, bool is_checkpoint) {
  const size_t start = function_starts_.back();
  function_starts_.pop_back();
  const Site site = next_site(nullptr);
  if (llvm::none_of(outputs, [](const at::Tensor& output) { return output.requires_grad(); }))
    return;
  if (is_checkpoint) {
    recording_.has_reentrant_checkpoint = true;
    for (Node* node : llvm::drop_begin(builder_.block->nodes, start)) node->grad_enabled = true;
    return;
  }
  std::vector<Operand> operands(1);
  for (const at::Tensor& input : inputs) {
    if (input.requires_grad()) operands.push_back({value_of(input)});
  }
  for (const at::Tensor& output : outputs) {
    if (!output.requires_grad()) continue;
    operands[0] = {value_of(output)};
    Value* result = builder_.emit(op::kCustom, operands, operands[0].value()->type);
    recording_.nodes.try_emplace(site, result->producer->id);
    values_.bind(output, result);
  }
}

void Recorder::escapes(const at::Tensor& tensor) {
  LiveSession::escapes(StandIn::holds(tensor) ? StandIn::data_of(tensor) : tensor);
  location_ = model_.here();
  if (only_prints(location_)) return;
  builder_.emit(op::kEscape, {{value_of(tensor)}});
  builder_.graph().is_one_path = arrays_escaped_ = true;
}

}  // namespace torchvet

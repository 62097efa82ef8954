#include "ir/graph.h"

#include <llvm/ADT/STLExtras.h>

#include <array>
#include <map>

#include "ir/op_table.h"
#include "ir/text.h"

namespace torchvet {

std::optional<double> Operand::number() const {
  if (const auto* real = as<double>()) return *real;
  if (const auto* integer = as<int64_t>()) return static_cast<double>(*integer);
  if (const auto* flag = as<bool>()) return *flag ? 1 : 0;
  return std::nullopt;
}

void Operand::for_each_value(llvm::function_ref<void(Value&)> visit) const {
  if (Value* single = value()) {
    visit(*single);
  } else if (const auto* list = as<List>()) {
    for (const Operand& element : *list) element.for_each_value(visit);
  }
}

void Operand::replace_values(llvm::function_ref<Value*(Value&)> replacement) {
  if (Value* single = value()) {
    content = replacement(*single);
  } else if (auto* list = std::get_if<List>(&content)) {
    for (Operand& element : *list) element.replace_values(replacement);
  }
}

std::string_view Node::base_name() const {
  std::string_view base(op);
  base.remove_prefix(base.find('.') + 1);
  if (base.ends_with('_') && !base.ends_with("__")) base.remove_suffix(1);
  return base;
}

bool Node::is_any_of(std::string_view names) const {
  return spec != nullptr && has_word(names, base_name());
}

std::optional<unsigned> Node::index_of(std::string_view argument) const {
  for (unsigned i = 0; i < arguments.size(); ++i) {
    if (arguments[i].name == argument) return i;
  }
  return std::nullopt;
}

const Operand& Node::operand(size_t index) const {
  static const Operand none;
  return index < arguments.size() ? arguments[index].operand : none;
}

const Operand& Node::operand(std::string_view argument) const {
  return operand(index_of(argument).value_or(arguments.size()));
}

void Node::for_each_input(llvm::function_ref<void(Value&)> visit) const {
  for (const Argument& argument : arguments) argument.operand.for_each_value(visit);
}

std::string_view name_of(ModuleTensor::Kind kind) {
  constexpr std::array kNames{"parameter", "buffer", "attribute", "constant"};
  return kNames[static_cast<size_t>(kind)];
}

std::string_view name_of(Capture capture) {
  constexpr std::array kNames{"scripted", "traced", "exported", "live"};
  return kNames[static_cast<size_t>(capture)];
}

Graph Graph::clone() const {
  Graph copy;
  copy.name = name;
  copy.capture = capture;
  copy.training = training;
  copy.is_one_path = is_one_path;
  copy.entry = entry;
  copy.inputs = inputs;
  copy.tensors = tensors;
  copy.body = body;
  copy.values_ = values_;
  copy.nodes_ = nodes_;

  const auto own = [&](Value& value) { return &copy.values_[value.id]; };
  const auto relink = [&](Block& block) {
    for (Value*& parameter : block.parameters) parameter = own(*parameter);
    for (Node*& node : block.nodes) node = &copy.nodes_[node->id];
    for (Operand& yielded : block.yields) yielded.replace_values(own);
  };
  for (Value& value : copy.values_) {
    if (value.producer != nullptr) value.producer = &copy.nodes_[value.producer->id];
  }
  for (Node& node : copy.nodes_) {
    for (Argument& argument : node.arguments) argument.operand.replace_values(own);
    for (Value*& result : node.results) result = own(*result);
    llvm::for_each(node.blocks, relink);
  }
  for (Input& input : copy.inputs) input.value = own(*input.value);
  for (ModuleTensor& tensor : copy.tensors) tensor.value = own(*tensor.value);
  relink(copy.body);
  return copy;
}

Value* Graph::new_value(Type type, Node* producer) {
  return &values_.emplace_back(
      Value{static_cast<unsigned>(values_.size()), std::move(type), producer});
}

Node* Graph::new_node(std::string_view op, std::string_view overload) {
  Node& node = nodes_.emplace_back();
  node.id = nodes_.size() - 1;
  node.op = op;
  node.overload = overload;
  node.spec = find_op(op, overload);
  return &node;
}

Value* Graph::add_result(Node& node, Type type) {
  return node.results.emplace_back(new_value(std::move(type), &node));
}

std::string main_device(const Graph& graph) {
  std::map<std::string, int64_t> elements{{"", -1}};
  for (const ModuleTensor& tensor : graph.tensors) {
    if (tensor.storage.device.empty()) continue;
    elements[tensor.storage.device] += tensor.is_registered() ? tensor.value->type.count() : 0;
  }
  return std::ranges::max_element(elements, {}, [](const auto& entry) { return entry.second; })
      ->first;
}

void walk(const Block& block, llvm::function_ref<void(Node&)> visit) {
  for (Node* node : block.nodes) {
    visit(*node);
    for (const Block& nested : node->blocks) walk(nested, visit);
  }
}

llvm::SmallVector<const Operand*, 2> merged_operands(const Value& value) {
  const Node* node = value.producer;
  if (node == nullptr || node->blocks.empty()) return {};
  size_t index = llvm::find(node->results, &value) - node->results.begin();
  if (node->op == op::kIf) return {&node->blocks[0].yields[index], &node->blocks[1].yields[index]};
  const Block& body = node->blocks[0];
  if (&value == body.parameters[0]) return {};
  if (index == node->results.size()) {
    index = llvm::find(body.parameters, &value) - body.parameters.begin() - 1;
  }
  return {&node->operand(index + 2), &body.yields[index + 1]};
}

}  // namespace torchvet

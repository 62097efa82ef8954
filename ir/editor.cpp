#include "ir/editor.h"

#include <llvm/ADT/STLExtras.h>

#include "ir/op_table.h"

namespace torchvet {

Node& Editor::make(const Node& anchor, std::string_view op, std::vector<Operand> operands) {
  Node& node = *graph_.new_node(op);
  turn_into(node, op, std::move(operands));
  node.grad_enabled = anchor.grad_enabled;
  node.location = anchor.location;
  return node;
}

Node& Editor::before(const Node& anchor, std::string_view op, std::vector<Operand> operands) {
  return *before_[anchor.id].emplace_back(&make(anchor, op, std::move(operands)));
}

Node& Editor::after(const Node& anchor, std::string_view op, std::vector<Operand> operands) {
  return *after_[anchor.id].emplace_back(&make(anchor, op, std::move(operands)));
}

void Editor::turn_into(Node& node, std::string_view op, std::vector<Operand> operands) {
  node.op = op;
  node.overload.clear();
  node.spec = find_op(op, "");
  node.arguments.clear();
  for (Operand& operand : operands) node.arguments.push_back({.operand = std::move(operand)});
}

void Editor::wrap_result(Node& node, Node& wrapper) {
  Value* result = node.results[0];
  result->producer = &wrapper;
  wrapper.results = {result};
  node.results[0] = graph_.new_value(result->type, &node);
  wrapper.arguments[0].operand = {node.results[0]};
}

void Editor::splice(Block& block) {
  std::vector<Node*> nodes;
  for (Node* node : block.nodes) {
    for (Block& nested : node->blocks) splice(nested);
    llvm::append_range(nodes, before_.lookup(node->id));
    nodes.push_back(node);
    llvm::append_range(nodes, after_.lookup(node->id));
  }
  block.nodes = std::move(nodes);
}

Graph Editor::finish() && {
  splice(graph_.body);
  return std::move(graph_);
}

}  // namespace torchvet

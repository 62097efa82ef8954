#pragma once

#include <llvm/ADT/DenseMap.h>

#include "ir/graph.h"

namespace torchvet {

/// Changes a copy of a graph. New nodes are put into their blocks by `finish`, all at once.
class Editor {
 public:
  explicit Editor(const Graph& original) : graph_(original.clone()) {}

  /// The copy's node for one of the original.
  Node& own(const Node& node) { return graph_.node(node.id); }
  Value& own(const Value& value) { return graph_.value(value.id); }

  /// Adds a node that runs just before or after `anchor`, at its location.
  Node& before(const Node& anchor, std::string_view op, std::vector<Operand> operands);
  Node& after(const Node& anchor, std::string_view op, std::vector<Operand> operands);
  Operand result_of(Node& node, Type type) { return {graph_.add_result(node, std::move(type))}; }

  /// Makes `node` another operator with the same results.
  static void turn_into(Node& node, std::string_view op, std::vector<Operand> operands);

  /// Has `wrapper`, whose first operand is set here, give the node's result in its place.
  void wrap_result(Node& node, Node& wrapper);

  Graph finish() &&;

 private:
  Node& make(const Node& anchor, std::string_view op, std::vector<Operand> operands);
  void splice(Block& block);

  Graph graph_;
  llvm::DenseMap<unsigned, std::vector<Node*>> before_;
  llvm::DenseMap<unsigned, std::vector<Node*>> after_;
};

}  // namespace torchvet

#include "passes/range/facts.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>
#include <functional>

#include "ir/op_table.h"

namespace torchvet {
namespace {

/// `budget` bounds the work, since two equal chains can be as long as the graph.
bool same_within(const Operand& a, const Operand& b, int& budget) {
  if (a == b) return true;
  if (--budget < 0) return false;
  const auto all_same = [&](const auto& left, const auto& right, auto operand_of) {
    return std::equal(left.begin(), left.end(), right.begin(), right.end(),
                      [&](const auto& x, const auto& y) {
                        return same_within(operand_of(x), operand_of(y), budget);
                      });
  };
  if (a.as<Operand::List>() != nullptr && b.as<Operand::List>() != nullptr) {
    return all_same(*a.as<Operand::List>(), *b.as<Operand::List>(), std::identity());
  }
  const Value* x = source_of(a).value();
  const Value* y = source_of(b).value();
  if (x == nullptr || y == nullptr) return false;
  if (x == y) return true;
  const Node* p = x->producer;
  const Node* q = y->producer;
  if (p == nullptr || q == nullptr || p->spec == nullptr || p->spec->is_random || p->op != q->op ||
      p->overload != q->overload || x->type != y->type) {
    return false;
  }
  const auto position = [](const Value* v) {
    return llvm::find(v->producer->results, v) - v->producer->results.begin();
  };
  return position(x) == position(y) &&
         all_same(p->arguments, q->arguments,
                  [](const Argument& argument) -> const Operand& { return argument.operand; });
}

}  // namespace

Abstract Facts::of(const Operand& operand) const {
  if (const Value* value = operand.value()) return (*this)[*value];
  if (const auto number = operand.number()) {
    return {.range = Range::point(*number), .deliberate_inf = std::isinf(*number)};
  }
  Abstract all;
  if (const auto* list = operand.as<Operand::List>()) {
    for (const Operand& element : *list) all = all.join(of(element));
    all.rows.clear();
    all.eigenvalue_floor = -kInf;
  }
  return all;
}

Range Facts::range(const Operand& operand) const {
  return operand.value() != nullptr ? (*this)[*operand.value()].range : of(operand).range;
}

Operands Facts::operands_of(const Node& node) const {
  Operands operands;
  for (const Argument& argument : node.arguments) operands.push_back(of(argument.operand));
  return operands;
}

const Node* made_by(const Operand& operand, std::string_view operators) {
  const Value* value = source_of(operand).value();
  if (value == nullptr || value->producer == nullptr) return nullptr;
  const Node* node = value->producer;
  return node->is_any_of(operators) && node->results[0] == value ? node : nullptr;
}

const Operand& source_of(const Operand& operand) {
  const Operand* current = &operand;
  for (int steps = 0; steps < 8; ++steps) {
    const Value* value = current->value();
    const Node* node = value == nullptr ? nullptr : value->producer;
    if (node == nullptr || node->spec == nullptr || node->spec->form != Form::Movement ||
        node->input(0) == nullptr || node->input(0)->type.dtype != value->type.dtype ||
        !node->is_any_of("detach data clone contiguous alias to type_as expand expand_as cast")) {
      break;
    }
    current = &node->operand(0);
  }
  return *current;
}

const Operand* root_of_square(const Operand& operand, const Facts& facts) {
  const Node* node = made_by(operand, "square pow mul");
  if (node == nullptr) return nullptr;
  const bool squares = node->is_any_of("pow") ? facts.range(node->operand(1)) == Range::point(2)
                                              : node->is_any_of("square") ||
                                                    same_value(node->operand(0), node->operand(1));
  return squares ? &node->operand(0) : nullptr;
}

bool same_value(const Operand& a, const Operand& b) {
  int budget = 16;
  return same_within(a, b, budget);
}

}  // namespace torchvet

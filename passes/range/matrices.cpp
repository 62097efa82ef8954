#include "passes/range/matrices.h"

namespace torchvet {
namespace {

bool is_transpose_of(const Operand& a, const Operand& b) {
  const Node* flip = made_by(a, "t transpose mT numpy_T");
  if (flip == nullptr || flip->input(0) == nullptr) return false;
  const Type& type = flip->input(0)->type;
  const bool last_two =
      !flip->is_any_of("transpose") ||
      (dims_of(flip->operand(1), type) | dims_of(flip->operand(2), type)) == Dims{3};
  return last_two && same_value(flip->operand(0), b);
}

/// Whether the operand is the same number throughout each matrix, or along the first `dims`.
bool is_constant_across(const Operand& operand, Dims dims) {
  const Value* value = operand.value();
  return value == nullptr ? operand.number().has_value() : count_along(dims, value->type) == 1;
}

/// `points` with a dimension of size 1 put in at `dim`, or left for broadcasting to add.
const Operand* spread_along(const Operand& operand, Dims dim) {
  const Node* unsqueeze = made_by(operand, "unsqueeze");
  if (unsqueeze != nullptr && dims_of(unsqueeze->operand(1), operand.value()->type) == dim) {
    return &unsqueeze->operand(0);
  }
  const Value* value = operand.value();
  const bool is_matrix = value != nullptr && value->type.shape && value->type.shape->size() == 2;
  return is_matrix && dim == Dims{4} ? &operand : nullptr;
}

/// Whether element [i, j, k] is `p[i, k] - p[j, k]`, perhaps scaled for each k.
bool is_pairwise_gap(const Operand& operand) {
  if (const Node* scaled = made_by(operand, "mul div")) {
    return is_constant_across(scaled->operand(1), Dims{6}) && is_pairwise_gap(scaled->operand(0));
  }
  const Node* gap = made_by(operand, "sub");
  for (size_t first = 0; gap != nullptr && is_unscaled(*gap) && first < 2; ++first) {
    const Operand* rows = spread_along(gap->operand(first), Dims{2});
    const Operand* columns = spread_along(gap->operand(1 - first), Dims{4});
    if (rows != nullptr && columns != nullptr && same_value(*rows, *columns)) return true;
  }
  return false;
}

/// Whether the operand is the squared distances between some points, times one number.
bool is_squared_distances(const Operand& operand, const Facts& facts) {
  if (const Node* scaled = made_by(operand, "mul div neg")) {
    return (scaled->is_any_of("neg") || is_constant_across(scaled->operand(1), Dims{3})) &&
           is_squared_distances(scaled->operand(0), facts);
  }
  const Node* sum = made_by(operand, "sum");
  const Operand* root = root_of_square(sum == nullptr ? operand : sum->operand(0), facts);
  if (root == nullptr) return false;
  if (sum != nullptr) {
    return dims_of(sum->operand("dim"), sum->input(0)->type) == kLastDim && is_pairwise_gap(*root);
  }
  const Node* distances = made_by(*root, "cdist");
  return distances != nullptr && distances->operand(2).number().value_or(2) == 2 &&
         same_value(distances->operand(0), distances->operand(1));
}

}  // namespace

double eigenvalue_floor(const Node& node, const Facts& facts) {
  const Operand& a = node.operand(0);
  const Operand& b = node.operand(1);
  const Type& type = node.results[0]->type;
  if (a.value() == nullptr || !type.shape || type.shape->size() < 2 ||
      type.size(-1) != type.size(-2)) {
    return -kInf;
  }
  if (node.is_any_of("matmul mm bmm"))
    return is_transpose_of(a, b) || is_transpose_of(b, a) ? 0 : -kInf;
  if (node.is_any_of("exp")) {
    return facts.range(a).high() <= 0 && is_squared_distances(a, facts) ? 0 : -kInf;
  }
  const double left = facts.of(a).eigenvalue_floor;
  const double right = facts.of(b).eigenvalue_floor;
  if (node.is_any_of("add") && is_unscaled(node)) return left + right;
  const bool multiplies = node.is_any_of("mul");
  if (!multiplies && !node.is_any_of("div")) return -kInf;
  const bool swapped = multiplies && right > left;
  const Operand& factor = swapped ? a : b;
  const Range scale = facts.range(factor);
  const double floor = swapped ? right : left;
  if (floor < 0 || scale.low() <= 0 || !is_constant_across(factor, Dims{3})) return -kInf;
  return multiplies ? floor * scale.low() : floor / scale.high();
}

}  // namespace torchvet

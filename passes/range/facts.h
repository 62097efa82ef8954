#pragma once

#include <llvm/ADT/SmallVector.h>

#include <vector>

#include "ir/abstract.h"
#include "ir/graph.h"

namespace torchvet {

using Operands = llvm::SmallVector<Abstract, 4>;

/// The abstract value of each SSA value.
class Facts {
 public:
  explicit Facts(size_t value_count) : values_(value_count) {}

  Abstract& operator[](const Value& value) { return values_[value.id]; }
  const Abstract& operator[](const Value& value) const { return values_[value.id]; }
  /// A list stands for its elements, and None for nothing.
  Abstract of(const Operand& operand) const;
  Range range(const Operand& operand) const;
  Operands operands_of(const Node& node) const;

 private:
  std::vector<Abstract> values_;
};

/// The node that computes the operand, if it is one of the space-separated `operators`.
const Node* made_by(const Operand& operand, std::string_view operators);

/// The operand behind any operators that keep each element and its position.
const Operand& source_of(const Operand& operand);

/// The operand that this one is the square of, or null.
const Operand* root_of_square(const Operand& operand, const Facts& facts);

/// Whether an `add` or `sub` leaves its second operand as it is.
inline bool is_unscaled(const Node& node) {
  return node.operand(2).is_none() || node.operand(2).number() == 1;
}

/// Whether two operands are certainly equal, as the same operators applied to the same values.
bool same_value(const Operand& a, const Operand& b);

}  // namespace torchvet

#pragma once

#include <llvm/ADT/SmallVector.h>

#include "passes/range/facts.h"

namespace torchvet {

/// Narrower ranges for some values, which hold together at the positions that a case covers.
using Case = llvm::SmallVector<std::pair<Value*, Range>, 4>;
using Cases = llvm::SmallVector<Case, 2>;

/// Cases that between them cover every position where `condition` has this truth. There are none
/// if it never has.
Cases cases_where(Value& condition, bool truth, const Facts& facts);

/// The operand's abstract value in that case, with the elementwise operators between the narrowed
/// values and it applied again.
Abstract in_case(const Operand& operand, const Case& narrowed, const Facts& facts);

}  // namespace torchvet

#pragma once

#include <string>
#include <vector>

#include "passes/finding.h"
#include "passes/range/faults.h"

namespace torchvet {

/// An operator as a user would name it: "log", "division".
std::string display_name(const Node& node);

/// One sentence on what goes wrong.
std::string describe(const Fault& fault);

/// The operand whose range makes the fault possible.
const Operand& blamed_operand(const Fault& fault, const Facts& facts);

/// The operand that does most to make the node's result as wide as it is. May be null.
const Value* main_input(const Node& node, const Facts& facts);

/// One step back along a chain, or null at its start.
const Value* value_before(const Value& value, const Facts& facts);

/// How a value gets its range.
struct Chain {
  std::string source;        ///< "input `x` in [-1, 1]", if it goes back to an input or tensor.
  std::vector<Label> steps;  ///< The last few lines on the way, each with its range.
};

Chain chain_to(const Value* value, const Graph& graph, const Facts& facts);

}  // namespace torchvet

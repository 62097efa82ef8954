#include "passes/coverage.h"

#include <llvm/ADT/DenseSet.h>

#include <set>

#include "ir/op_table.h"
#include "ir/text.h"

namespace torchvet {
namespace {

constexpr size_t kMostInputsStated = 8;

/// `x / 2` and `x ** 2` cannot fail, though their operators can: try it with any values.
bool could_fail(const Node& node, PassManager& passes) {
  if (!node.spec->is_risky) return false;
  if (node.spec->form != Form::Elementwise) return true;
  Operands operands = passes.ranges().facts().operands_of(node);
  for (unsigned i = 0; i < operands.size(); ++i) {
    const Value* input = node.input(i);
    if (input != nullptr && !operands[i].range.is_point()) {
      operands[i] = {.range = Range::finite(input->type.dtype)};
    }
  }
  const Outcome worst = evaluate(node, operands, passes.gradients().differentiated_arguments(node));
  return !worst.hazards.empty() || !worst.gradient_hazards.empty();
}

}  // namespace

Coverage measure_coverage(PassManager& passes) {
  llvm::DenseSet<const Node*> unproved;
  for (const Fault& fault : passes.faults()) unproved.insert(fault.node);
  Coverage coverage;
  std::set<std::string> unmodelled;
  walk(passes.graph().body, [&](const Node& node) {
    if (node.spec == nullptr) {
      if (node.blocks.empty()) unmodelled.insert(node.op);
      return;
    }
    const bool at_risk = unproved.contains(&node);
    if (!at_risk && !could_fail(node, passes)) return;
    ++coverage.risky_operations;
    bool on_complex = false;  // Their hazards are not modelled.
    node.for_each_input([&](const Value& input) { on_complex |= is_complex(input.type.dtype); });
    coverage.proved_safe += at_risk || on_complex ? 0 : 1;
  });
  coverage.unmodelled_operators.assign(unmodelled.begin(), unmodelled.end());
  return coverage;
}

std::vector<std::string> state_assumptions(const PassManager& passes) {
  std::vector<std::string> lines;
  const std::vector<Input>& inputs = passes.graph().inputs;
  for (size_t i = 0; i < std::min(inputs.size(), kMostInputsStated); ++i) {
    const Type& type = inputs[i].value->type;
    lines.push_back(format("`{0}` is {1} in {2}{3}", inputs[i].name, to_text(type),
                           describe(inputs[i].range, type.dtype),
                           inputs[i].declared ? "" : " (a guess; see --range)"));
  }
  if (inputs.size() > kMostInputsStated) {
    lines.push_back(format("{0} more inputs are as `torchvet inspect --ir` shows them",
                           inputs.size() - kMostInputsStated));
  }
  lines.push_back(passes.settings().weights_move
                      ? format("trainable parameters stay within ±{0}, or their saved magnitude",
                               short_number(kParameterReach))
                      : "parameters keep their saved values");
  if (!passes.graph().training) lines.emplace_back("the model stays in eval mode");
  if (passes.graph().is_one_path)
    lines.emplace_back("the Python code takes the path that it took on the example");
  lines.emplace_back("indices are valid, and only in float16 do sums and products overflow");
  return lines;
}

}  // namespace torchvet

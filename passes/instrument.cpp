#include "passes/instrument.h"

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/STLExtras.h>

#include "ir/editor.h"

namespace torchvet {

Instrumented::Instrumented(PassManager& passes, ProbeScope scope,
                           llvm::ArrayRef<const Value*> watched) {
  const Graph& original = passes.graph();
  const Facts& facts = passes.ranges().facts();
  const bool all = scope == ProbeScope::All;

  llvm::DenseSet<const Value*> wanted(watched.begin(), watched.end());
  llvm::DenseSet<const Node*> differentiated;
  const auto want = [&](const Value& value) { wanted.insert(&value); };
  for (const Input& input : original.inputs) want(*input.value);
  for (const Operand& output : original.body.yields) output.for_each_value(want);
  walk(original.body, [&](const Node& node) {
    if (node.op == op::kStore) node.operand(1).for_each_value(want);
  });
  for (const Fault& fault : passes.faults()) {
    fault.node->for_each_input(want);
    if (fault.born_in_backward || !passes.ranges().hazards(*fault.node)->backward.empty()) {
      differentiated.insert(fault.node);
    }
  }

  Editor editor(original);
  const auto new_slot = [&](Slots& slots, unsigned id) {
    const auto [entry, is_new] = slots.try_emplace(id, slot_count_);
    slot_count_ += is_new ? 1 : 0;
    return Operand{static_cast<int64_t>(entry->second)};
  };
  const auto probe = [&](const Value& value, const Node& anchor, bool after) {
    const bool unproved = !facts[value].range.is_finite() || wanted.contains(&value);
    if ((!all && !unproved) || value.type.kind == Type::Kind::Device || value_slot(value)) return;
    std::vector<Operand> operands{{&editor.own(value)}, new_slot(values_, value.id)};
    after ? editor.after(anchor, op::kProbe, operands)
          : editor.before(anchor, op::kProbe, operands);
  };

  if (!original.body.nodes.empty()) {
    const Node& first = *original.body.nodes.front();
    for (const Input& input : original.inputs) probe(*input.value, first, false);
    for (const ModuleTensor& tensor : original.tensors) probe(*tensor.value, first, false);
  }
  walk(original.body, [&](const Node& node) {
    for (const Block& block : node.blocks) {
      for (const Value* parameter : block.parameters) {
        if (!block.nodes.empty()) probe(*parameter, *block.nodes.front(), false);
      }
    }
    for (const Value* result : node.results) probe(*result, node, true);

    const uint64_t arguments = passes.gradients().differentiated_arguments(node);
    const bool computes =
        node.blocks.empty() && (!node.op.starts_with("ir.") || node.op == op::kCustom);
    if (arguments == 0 || !computes || (!all && !differentiated.contains(&node))) return;
    for (const Value* result : node.results) {
      editor.after(node, op::kProbeGradient,
                   {{&editor.own(*result)}, new_slot(incoming_, result->id)});
    }
    for (Argument& argument : editor.own(node).arguments) {
      argument.operand.replace_values([&](Value& value) {
        if (!passes.gradients().requires_grad(value) || !value.type.is_tensor()) return &value;
        Node& tap =
            editor.before(node, op::kProbeGradient, {{&value}, new_slot(outgoing_, node.id)});
        // An alias keeps this use's gradient apart from the others', but must not be written to.
        return argument.access == Access::Read ? editor.result_of(tap, value.type).value() : &value;
      });
    }
  });
  graph_ = std::move(editor).finish();
}

std::optional<size_t> Instrumented::find(const Slots& slots, unsigned id) {
  const auto found = slots.find(id);
  return found == slots.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace torchvet

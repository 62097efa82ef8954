#include "passes/constants.h"

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/STLExtras.h>

#include "ir/op_table.h"

namespace torchvet {
namespace {

/// A mask holds -inf, and a running minimum starts as +inf alone. No statistic or trainable weight
/// has an infinity for a reason.
bool looks_corrupt(const ModuleTensor& tensor, const Range& values, bool is_statistic) {
  if (values.is_finite()) return false;
  if (tensor.kind == ModuleTensor::Kind::Constant || tensor.names.empty()) return false;
  if (values.nan || tensor.is_trainable() || is_statistic) return true;
  return values.plus_inf && tensor.kind == ModuleTensor::Kind::Parameter;
}

}  // namespace

Constants::Constants(const Graph& graph, TensorOracle* oracle) {
  llvm::DenseSet<const Value*> stored;
  llvm::DenseSet<const Value*> statistics;
  walk(graph.body, [&](const Node& node) {
    if (node.op == op::kStore) stored.insert(node.input(0));
    for (const char* name : {"running_mean", "running_var"}) {
      if (const Value* value = node.operand(name).value()) statistics.insert(value);
    }
  });
  for (const ModuleTensor& tensor : graph.tensors) {
    std::optional<Abstract> values;
    if (tensor.stated) {
      values = Abstract{.range = *tensor.stated};
    } else if (oracle != nullptr) {
      values = oracle->summarise(saved_.size());
    }
    saved_.push_back(values);
    state_.push_back(stored.contains(tensor.value));
    corrupt_.push_back(values &&
                       looks_corrupt(tensor, values->range, statistics.contains(tensor.value)));
    const bool fixed = tensor.kind != ModuleTensor::Kind::Parameter && !tensor.requires_grad;
    if (values && fixed && !state_.back() && !corrupt_.back()) folded_[tensor.value->id] = *values;
  }
  if (oracle != nullptr) fold(graph.body, *oracle, false);
}

const Abstract* Constants::folded(const Value& value) const {
  const auto found = folded_.find(value.id);
  return found == folded_.end() ? nullptr : &found->second;
}

void Constants::fold(const Block& block, TensorOracle& oracle, bool nested) {
  for (const Node* node : block.nodes) {
    for (const Block& inner : node->blocks) fold(inner, oracle, true);
    if (node->spec == nullptr || node->spec->is_random || node->results.empty()) continue;
    bool constant = true;
    for (unsigned i = 0; i < node->arguments.size(); ++i) {
      // A write in a branch may not happen, and the oracle's tensors would keep it.
      constant &= !nested || node->arguments[i].access != Access::Write;
      const bool for_shape =
          node->spec->shape_operands.has(*node, i) && node->arguments[i].access != Access::Write;
      node->operand(i).for_each_value([&](const Value& input) {
        constant &= folded(input) != nullptr || input.type.kind == Type::Kind::Device ||
                    (for_shape && input.type.is_tensor() && input.type.count() >= 0);
      });
    }
    if (!constant) continue;
    if (const auto results = oracle.fold(*node)) {
      for (size_t i = 0; i < results->size(); ++i) folded_[node->results[i]->id] = (*results)[i];
    }
  }
}

}  // namespace torchvet

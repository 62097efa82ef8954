#include "passes/graph_slice.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSet.h>

#include "ir/op_table.h"
#include "ir/text.h"
#include "passes/range/explain.h"
#include "passes/rule.h"

namespace torchvet {
namespace {

/// A long path keeps its source, the operation after that, and this many before the finding.
constexpr size_t kStepsBeforeFinding = 5;
constexpr size_t kMostSideOperations = 4;
constexpr size_t kMostInputs = 4;

using Values = llvm::SmallVector<const Value*, 4>;

/// Those whose elements matter, so no sizes.
Values inputs_of(const Node& node) {
  Values inputs;
  for (unsigned i = 0; i < node.arguments.size(); ++i) {
    if (node.spec != nullptr && node.spec->shape_operands.has(node, i)) continue;
    node.operand(i).for_each_value([&](const Value& input) {
      const bool is_size = !input.type.is_tensor() && input.type.dtype != DType::Float64 &&
                           input.type.kind != Type::Kind::Container && input.producer != nullptr;
      if (!is_size) inputs.push_back(&input);
    });
  }
  return inputs;
}

Values inputs_of(const Value& value) {
  if (value.producer == nullptr) return {};
  if (value.producer->blocks.empty()) return inputs_of(*value.producer);
  Values inputs;
  for (const Operand* operand : merged_operands(value))
    operand->for_each_value([&](const Value& input) { inputs.push_back(&input); });
  return inputs;
}

std::string literals_of(const Node& node) {
  std::vector<std::string> literals;
  for (const Argument& argument : node.arguments) {
    const std::optional<double> number = argument.operand.number();
    const bool says_nothing = argument.operand.as<bool>() != nullptr ||
                              (argument.name == "alpha" && number == 1) ||
                              has_word("layout memory_format", argument.name);
    if (!number || says_nothing) continue;
    const bool is_named = !argument.name.empty() && !has_word("self other", argument.name);
    literals.push_back((is_named ? argument.name + "=" : "") + short_number(*number));
  }
  return llvm::join(literals, ", ");
}

/// The values on a shortest way back from the node to one that `is_goal`, the nearest first.
Values way_back(const Node& node, llvm::function_ref<bool(const Value&)> is_goal) {
  llvm::DenseMap<const Value*, const Value*> readers;
  Values queue;
  const auto enqueue = [&](const Values& inputs, const Value* reader) {
    for (const Value* input : inputs) {
      if (readers.try_emplace(input, reader).second) queue.push_back(input);
    }
  };
  enqueue(inputs_of(node), nullptr);
  for (size_t next = 0; next < queue.size();) {
    const Value* value = queue[next++];
    if (!is_goal(*value)) {
      enqueue(inputs_of(*value), value);
      continue;
    }
    Values way;
    for (; value != nullptr; value = readers[value]) way.push_back(value);
    std::ranges::reverse(way);
    return way;
  }
  return {};
}

/// Back to the finding's tensors, to its line if that is not the node's, or along the widest range.
Values path_behind(const Suspicion& suspicion, const Graph& graph, const Facts* facts) {
  const Node& node = *suspicion.node;
  const Finding& finding = suspicion.finding;
  if (!finding.tensors.empty()) {
    llvm::StringSet<> names;
    for (const std::string& name : finding.tensors) names.insert(name);
    llvm::DenseSet<const Value*> goals;
    for (const ModuleTensor& tensor : graph.tensors) {
      if (!tensor.names.empty() && names.contains(tensor.names[0])) goals.insert(tensor.value);
    }
    return way_back(node, [&](const Value& value) { return goals.contains(&value); });
  }
  if (finding.location.stack != node.location.stack) {
    return way_back(node, [&](const Value& value) {
      return value.producer != nullptr && value.producer->location.stack == finding.location.stack;
    });
  }
  Values path;
  if (facts == nullptr) return path;
  const Value* value = suspicion.faults.empty()
                           ? main_input(node, *facts)
                           : blamed_operand(suspicion.faults.front(), *facts).value();
  for (; value != nullptr; value = value_before(*value, *facts)) path.push_back(value);
  return path;
}

class Slicer {
 public:
  Slicer(const Node& end, const Graph& graph, const Facts* facts)
      : end_(end), graph_(graph), facts_(facts) {
    add(&end, end.results.empty() ? nullptr : end.results[0]);
  }

  GraphSlice along(const Values& path) && {
    slice_.path.push_back(0);
    // To say that one operation is left out would take as much room as to show it.
    const bool is_long = path.size() > kStepsBeforeFinding + 3;
    size_t skipped = 0;
    for (size_t i = 0; i < path.size(); ++i) {
      if (is_long && i >= kStepsBeforeFinding && i + 2 < path.size()) {
        ++skipped;
        continue;
      }
      const size_t step = step_of(*path[i]);
      const size_t reader = slice_.path.back();
      connect(step, reader, std::exchange(skipped, 0));
      if (path[i]->producer == nullptr) slice_.steps[step].location = slice_.steps[reader].location;
      slice_.path.push_back(step);
    }
    // New steps join the end, so the other operands nearest to the finding come first.
    const size_t expanded = slice_.path.size() + kMostSideOperations;
    for (size_t step = 0; step < slice_.steps.size(); ++step) {
      const bool is_near = step < slice_.path.size() || (step < expanded && depths_[step] <= 2);
      connect_inputs(step, is_near && !is_after_gap(step));
    }
    std::ranges::reverse(slice_.path);
    return std::move(slice_);
  }

 private:
  size_t add(const Node* node, const Value* value) {
    GraphSlice::Step step{.kind = "operation"};
    if (node != nullptr) {
      step.name =
          node->op.starts_with("aten.") ? node->op.substr(node->op.find('.') + 1) : node->op;
      step.literals = literals_of(*node);
      step.location = node->location;
    } else {
      name_source(*value, step);
    }
    if (value != nullptr) {
      step.type = value->type;
      if (facts_ != nullptr && value->type.is_numeric()) step.range = (*facts_)[*value].range;
      indices_[value] = values_.size();
    }
    slice_.steps.push_back(std::move(step));
    values_.push_back(value);
    depths_.push_back(values_.size() == 1 ? 0 : SIZE_MAX - 1);
    return values_.size() - 1;
  }

  void name_source(const Value& value, GraphSlice::Step& step) const {
    const auto is_it = [&](const auto& source) { return source.value == &value; };
    step.kind = name_of(ModuleTensor::Kind::Constant);
    if (const auto input = llvm::find_if(graph_.inputs, is_it); input != graph_.inputs.end()) {
      step.kind = "input";
      step.name = input->name;
    } else if (const auto held = llvm::find_if(graph_.tensors, is_it);
               held != graph_.tensors.end()) {
      step.kind = name_of(held->kind);
      step.name = held->names.empty() ? "" : held->names[0];
    }
  }

  size_t step_of(const Value& value) {
    const auto found = indices_.find(&value);
    return found == indices_.end() ? add(value.producer, &value) : found->second;
  }

  void connect(size_t from, size_t to, size_t skipped = 0) {
    const auto is_same = [&](const GraphSlice::Edge& edge) {
      return edge.from == from && edge.to == to;
    };
    if (llvm::none_of(slice_.edges, is_same)) slice_.edges.push_back({from, to, skipped});
    depths_[from] = std::min(depths_[from], depths_[to] + 1);
  }

  bool is_after_gap(size_t step) const {
    return llvm::any_of(slice_.edges, [&](const GraphSlice::Edge& edge) {
      return edge.to == step && edge.skipped > 0;
    });
  }

  void connect_inputs(size_t step, bool may_add) {
    size_t added = 0;
    size_t unshown = 0;
    for (const Value* input : step == 0 ? inputs_of(end_) : inputs_of(*values_[step])) {
      if (indices_.count(input) != 0 || (may_add && added++ < kMostInputs)) {
        connect(step_of(*input), step);
      } else {
        ++unshown;
      }
    }
    slice_.steps[step].has_unshown_inputs = unshown > (is_after_gap(step) ? 1 : 0);
  }

  const Node& end_;
  const Graph& graph_;
  const Facts* facts_;
  GraphSlice slice_;
  std::vector<const Value*> values_;  ///< By step, as is `depths_`.
  std::vector<size_t> depths_;        ///< The edges from there to the finding.
  llvm::DenseMap<const Value*, size_t> indices_;
};

}  // namespace

std::shared_ptr<const GraphSlice> slice_behind(const Suspicion& suspicion, const Graph& graph,
                                               const Facts* facts) {
  if (suspicion.node == nullptr) return nullptr;
  return std::make_shared<const GraphSlice>(
      Slicer(*suspicion.node, graph, facts).along(path_behind(suspicion, graph, facts)));
}

}  // namespace torchvet

#include "passes/explicit_writes.h"

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/IntEqClasses.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SetVector.h>

namespace torchvet {
namespace {

/// Views that show every element of their operand, and views that are never a copy.
constexpr std::string_view kWholeViews =
    "view view_as alias detach data t transpose permute squeeze unsqueeze unflatten movedim";
constexpr std::string_view kPartialViews =
    "slice select narrow split split_with_sizes chunk unbind diagonal unfold expand expand_as";

llvm::SmallVector<Value*, 1> written_by(const Node& node) {
  llvm::SmallVector<Value*, 1> written;
  for (const Argument& argument : node.arguments) {
    if (argument.access != Access::Write) continue;
    argument.operand.for_each_value([&](Value& value) { written.push_back(&value); });
  }
  const bool returned = written.size() == node.results.size() &&
                        (written.empty() || written[0]->type.kind == node.results[0]->type.kind);
  if (!returned) written.clear();  // Such as `pop`, which adds nothing new.
  return written;
}

/// Which values may share memory, and which certainly show all of another's.
class Aliases {
 public:
  explicit Aliases(const Graph& graph) : classes_(graph.value_count()) {
    walk(graph.body, [&](const Node& node) { add(node); });
    classes_.compress();
  }

  unsigned class_of(const Value& value) const { return classes_[value.id]; }

  bool overwrites(const Value& written, const Value& seen) const {
    const Value* whole = whole_of(&written);
    for (const Value* part = whole_of(&seen); part != nullptr; part = cut_from_.lookup(part)) {
      if (part == whole) return true;
    }
    return false;
  }

 private:
  const Value* whole_of(const Value* value) const {
    const Value* whole = same_as_.lookup(value);
    return whole == nullptr ? value : whole;
  }

  void add(const Node& node) {
    const auto merge = [&](const Value* value) {
      for (const Operand* source : merged_operands(*value)) {
        source->for_each_value([&](const Value& other) { classes_.join(value->id, other.id); });
      }
    };
    llvm::for_each(node.results, merge);
    for (const Block& block : node.blocks) llvm::for_each(block.parameters, merge);

    const auto written = written_by(node);
    for (size_t i = 0; i < written.size(); ++i) {
      classes_.join(written[i]->id, node.results[i]->id);
      same_as_[node.results[i]] = whole_of(written[i]);
    }
    for (const Argument& argument : node.arguments) {
      if (argument.access != Access::View) continue;
      argument.operand.for_each_value([&](const Value& viewed) {
        for (const Value* result : node.results) {
          if (!result->type.may_hold_tensors() || !viewed.type.may_hold_tensors()) continue;
          classes_.join(viewed.id, result->id);
          if (!viewed.type.is_tensor()) continue;
          if (node.is_any_of(kWholeViews)) same_as_[result] = whole_of(&viewed);
          if (node.is_any_of(kPartialViews)) cut_from_[result] = whole_of(&viewed);
        }
      });
    }
  }

  llvm::IntEqClasses classes_;
  llvm::DenseMap<const Value*, const Value*> same_as_;
  llvm::DenseMap<const Value*, const Value*> cut_from_;
};

class Rewriter {
 public:
  explicit Rewriter(Graph& graph)
      : graph_(graph),
        aliases_(graph),
        last_use_(graph.value_count()),
        start_(graph.node_count()),
        memories_(graph.value_count()),
        versions_(graph.value_count()) {
    number(graph.body, nullptr);
    for (const ModuleTensor& tensor : graph.tensors) last_use_[tensor.value->id] = UINT_MAX;
  }

  void run() {
    for (const Input& input : graph_.inputs) define(*input.value);
    for (const ModuleTensor& tensor : graph_.tensors) define(*tensor.value);
    rewrite(graph_.body);
    for (const ModuleTensor& tensor : graph_.tensors) {
      Value* now = latest(*tensor.value, graph_.body.nodes);
      if (now == tensor.value) continue;
      Node* store = graph_.body.nodes.emplace_back(graph_.new_node(op::kStore));
      store->arguments = {{.operand = {tensor.value}}, {.operand = {now}}};
      store->location = now->producer->location;
    }
  }

 private:
  struct Write {
    const Value* target;
    Value* result;
  };
  /// The value that stands for an original one, and how many of its class's writes it has seen.
  struct Version {
    Value* value = nullptr;
    size_t writes_seen = 0;
  };
  struct Memory {
    std::vector<Write> writes;
    std::vector<Value*> members;
  };

  /// A use inside a loop counts as one at its end, since the next trip comes after it.
  void number(const Block& block, std::vector<const Value*>* used_in_loop) {
    const auto use = [&](const Value& value) {
      last_use_[value.id] = clock_;
      if (used_in_loop != nullptr) used_in_loop->push_back(&value);
    };
    for (const Node* node : block.nodes) {
      start_[node->id] = ++clock_;
      node->for_each_input(use);
      std::vector<const Value*> inside;
      ++clock_;
      for (const Block& nested : node->blocks) number(nested, &inside);
      for (const Value* value : inside) use(*value);
    }
    ++clock_;
    for (const Operand& yielded : block.yields) yielded.for_each_value(use);
  }

  Memory& memory_of(const Value& value) { return memories_[aliases_.class_of(value)]; }

  void define(Value& value) {
    stand_for(value, &value);
    memory_of(value).members.push_back(&value);
  }

  void stand_for(const Value& original, Value* now) {
    Version& version = versions_[original.id];
    replaced_.emplace_back(original.id, version);
    version = {now, memory_of(original).writes.size()};
  }

  Value* latest(const Value& original, std::vector<Node*>& nodes) {
    const Version version = versions_[original.id];
    Value* now = version.value;
    for (const Write& write : llvm::drop_begin(memory_of(original).writes, version.writes_seen)) {
      if (original.type.is_tensor() && !write.target->type.is_tensor()) continue;
      if (write.target == &original) {
        now = write.result;
        continue;
      }
      Node* updated = nodes.emplace_back(graph_.new_node(op::kUpdated));
      updated->arguments = {{.operand = {now}},
                            {.operand = {write.result}},
                            {.operand = {aliases_.overwrites(*write.target, original)}}};
      updated->location = write.result->producer->location;
      now = graph_.add_result(*updated, now->type);
    }
    stand_for(original, now);
    return now;
  }

  void rewrite(Block& block) {
    std::vector<Node*> nodes;
    const auto refresh = [&](Value& value) { return latest(value, nodes); };
    for (Node* node : block.nodes) {
      const auto written = written_by(*node);
      const auto results = node->results;
      for (Argument& argument : llvm::drop_begin(node->arguments, node->op == op::kStore ? 1 : 0)) {
        argument.operand.replace_values(refresh);
      }
      if (!node->blocks.empty()) rewrite_blocks(*node, nodes);
      nodes.push_back(node);
      for (size_t i = 0; i < written.size(); ++i) {
        memory_of(*written[i]).writes.push_back({written[i], results[i]});
      }
      for (Value* result : results) define(*result);
    }
    for (Operand& yielded : block.yields) yielded.replace_values(refresh);
    block.nodes = std::move(nodes);
  }

  /// Threads each outer value that the blocks may change through the node, as a result.
  void rewrite_blocks(Node& node, std::vector<Node*>& nodes) {
    llvm::SetVector<unsigned> classes;
    for (const Block& block : node.blocks) {
      walk(block, [&](const Node& inner) {
        for (const Value* value : written_by(inner)) classes.insert(aliases_.class_of(*value));
      });
    }
    std::vector<std::pair<Value*, Value*>> threaded;  // Each with its value before the node.
    for (const unsigned id : classes) {
      for (Value* member : memories_[id].members) {
        if (last_use_[member->id] > start_[node.id] && versions_[member->id].value != nullptr) {
          threaded.emplace_back(member, latest(*member, nodes));
        }
      }
    }
    for (Block& block : node.blocks) {
      const size_t outer = replaced_.size();
      for (Value* parameter : block.parameters) define(*parameter);
      for (const auto& [member, before] : threaded) {
        Value* inside = before;
        if (node.op == op::kLoop) {
          node.arguments.push_back({.operand = {before}});
          inside = block.parameters.emplace_back(graph_.new_value(before->type, &node));
        }
        stand_for(*member, inside);
        block.yields.push_back({member});
      }
      rewrite(block);
      for (; replaced_.size() > outer; replaced_.pop_back()) {
        versions_[replaced_.back().first] = replaced_.back().second;
      }
    }
    for (const auto& [member, before] : threaded) {
      stand_for(*member, graph_.add_result(node, before->type));
    }
  }

  Graph& graph_;
  Aliases aliases_;
  std::vector<unsigned> last_use_;
  std::vector<unsigned> start_;
  unsigned clock_ = 0;
  std::vector<Memory> memories_;
  std::vector<Version> versions_;                       ///< Empty outside a value's scope.
  std::vector<std::pair<unsigned, Version>> replaced_;  ///< Undone on leaving a block.
};

}  // namespace

void make_writes_explicit(Graph& graph) { Rewriter(graph).run(); }

}  // namespace torchvet

#pragma once

#include <llvm/ADT/DenseMap.h>

#include <optional>

#include "passes/pass_manager.h"

namespace torchvet {

enum class ProbeScope : uint8_t {
  Unproved,  ///< The inputs and outputs, and what the analysis could not prove finite.
  All,
};

/// A copy of a graph with probe nodes in it. Each probe has a slot of its own, and slots are looked
/// up by the original's nodes and values.
class Instrumented {
 public:
  /// `watched` values are probed whatever the scope.
  Instrumented(PassManager& passes, ProbeScope scope, llvm::ArrayRef<const Value*> watched = {});

  const Graph& graph() const { return graph_; }
  size_t slot_count() const { return slot_count_; }

  std::optional<size_t> value_slot(const Value& value) const { return find(values_, value.id); }
  /// For the gradient that arrives at a result.
  std::optional<size_t> incoming_slot(const Value& result) const {
    return find(incoming_, result.id);
  }
  /// For the gradients that the node hands to its operands.
  std::optional<size_t> outgoing_slot(const Node& node) const { return find(outgoing_, node.id); }

 private:
  using Slots = llvm::DenseMap<unsigned, size_t>;
  static std::optional<size_t> find(const Slots& slots, unsigned id);

  Graph graph_;
  size_t slot_count_ = 0;
  Slots values_;
  Slots incoming_;
  Slots outgoing_;
};

}  // namespace torchvet

#pragma once

#include <vector>

#include "ir/graph.h"

namespace torchvet {

/// The best path from a value to an output, from worst to best.
enum class Reach : uint8_t {
  None,     ///< No output depends on it.
  Blocked,  ///< Each path has an operator that autograd does not record.
  Zero,     ///< Backward arrives, but through a derivative that is always 0.
  Flows,
};

/// Where autograd's gradients go.
class GradientFlow {
 public:
  /// Says whether the derivative of a node by one of its arguments is 0 on every run.
  using ZeroTest = llvm::function_ref<bool(const Node&, unsigned)>;

  explicit GradientFlow(const Graph& graph, ZeroTest is_zero = {});

  Reach reach(const Value& value) const { return facts_[value.id].reach; }
  /// For a value that is Blocked or Zero: the first node that makes it so.
  const Node* obstacle(const Value& value) const { return facts_[value.id].obstacle; }
  /// Whether it depends differentiably on a tensor with `requires_grad`.
  bool requires_grad(const Value& value) const { return facts_[value.id].requires_grad; }
  /// A bit for each argument of the node that backward computes a gradient for.
  uint64_t differentiated_arguments(const Node& node) const;

 private:
  struct Fact {
    Reach reach = Reach::None;
    bool requires_grad = false;
    const Node* obstacle = nullptr;
  };

  std::vector<Fact> facts_;
};

}  // namespace torchvet

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/location.h"
#include "ir/range.h"
#include "ir/type.h"

namespace torchvet {

class Facts;
class Graph;
struct Suspicion;

/// The few operations that lead to a finding. It outlives its graph.
struct GraphSlice {
  /// A value, with the operation that computes it.
  struct Step {
    std::string kind;      ///< "operation", "input", or the kind of a module tensor.
    std::string name;      ///< Of the operator, input or tensor.
    std::string literals;  ///< The operator's numbers, as "min=0, max=1".
    Type type;
    std::optional<Range> range;
    Location location;  ///< For an input or tensor, where the path first reads it.
    bool has_unshown_inputs = false;
  };

  struct Edge {
    size_t from;
    size_t to;
    size_t skipped = 0;  ///< The operations left out between the two.
  };

  std::vector<Step> steps;  ///< The first is where the finding stands.
  std::vector<Edge> edges;
  /// The steps from the input or tensor that the finding goes back to, up to the finding.
  std::vector<size_t> path;
};

/// Null for a finding that stands at no node. Without `facts`, the steps have no ranges.
std::shared_ptr<const GraphSlice> slice_behind(const Suspicion& suspicion, const Graph& graph,
                                               const Facts* facts);

}  // namespace torchvet

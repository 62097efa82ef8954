#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace torchvet {

/// Where a value lives once the user has moved the model and its inputs to an accelerator.
struct Place {
  enum class Kind : uint8_t { Nowhere, WithModule, WithInput, Pinned };

  Kind kind = Kind::Nowhere;
  /// For a pinned value, one of these two says why.
  const ModuleTensor* tensor = nullptr;
  const Node* node = nullptr;
  /// Any operator accepts a CPU tensor without dimensions.
  bool is_host_scalar = false;

  bool moves() const { return kind == Kind::WithModule || kind == Kind::WithInput; }
};

/// A node that gets both a value that moves and one that does not.
struct Meeting {
  const Node* node;
  Place pinned;
  Place moved;
};

std::vector<Meeting> find_meetings(const Graph& graph);

/// The device that the node names outright, or "" if it names none.
std::string fixed_device(const Node& node);

}  // namespace torchvet

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "passes/range/faults.h"

namespace torchvet {

class PassManager;

/// How much is made of a fault, from most to least.
enum class Standing : uint8_t {
  Reported,
  Excused,  ///< Healthy models have it too: a note at most.
  Silent,   ///< It rests on an operator without a model: reported only if a rerun shows it.
};

/// An epsilon or clamp that was meant to prevent a fault.
struct Guard {
  const Node* node;
  std::string problem;
};

/// The faults of one source line, however many layers run it. The first is the worst.
struct Cause {
  std::vector<Fault> faults;
  Standing standing;
  std::optional<Guard> guard;

  const Fault& lead() const { return faults.front(); }
};

std::vector<Cause> find_causes(PassManager& passes);

}  // namespace torchvet

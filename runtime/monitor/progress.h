#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "passes/finding.h"

namespace torchvet::monitor {

/// What happened to a parameter over some steps. For a sharded one, the ranks' bits are OR-ed.
enum ProgressBit : uint8_t {
  kChanged = 1 << 0,
  kHadGradient = 1 << 1,
  kGradientWasNotZero = 1 << 2,
  kInOptimizer = 1 << 3,
  kDeclaredFrozen = 1 << 4,
  kNeededNoGradient = 1 << 5,  ///< At some step.
  kSteppedWhileFrozen = 1 << 6,
  kTooSoon = 1 << 7,  ///< Fewer steps than it takes to call it stuck.
};

using ProgressByName = std::map<std::string, uint8_t>;

/// One finding for each cause that some parameters share.
std::vector<Finding> judge_progress(const ProgressByName& progress, int64_t steps);

}  // namespace torchvet::monitor

#pragma once

#include "passes/finding.h"
#include "passes/pass_manager.h"

namespace torchvet {

/// Counts the operations that some finite operands would break, and those of them that are proved
/// safe, and names the operators without a model.
Coverage measure_coverage(PassManager& passes);

/// What "proved safe" rests on, as sentences for the report.
std::vector<std::string> state_assumptions(const PassManager& passes);

}  // namespace torchvet

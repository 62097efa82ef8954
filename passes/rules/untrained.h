#pragma once

#include "passes/rules/grouping.h"
#include "passes/untrained.h"

namespace torchvet::rules {

/// States a finding for each line at which parameters are judged to have `reach`, with its verdict
/// and level. `word` gives it a message and a fix.
void report_untrained(Reach reach, PassManager& passes, Findings& findings,
                      llvm::function_ref<void(const TensorGroup&, Finding&)> word);

}  // namespace torchvet::rules

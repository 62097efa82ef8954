#pragma once

#include "passes/rule.h"

namespace torchvet::rules {

/// The rules that divide the causes of NaNs and infinities between them.
enum class NumericKind : uint8_t { MissingClamp, IneffectiveGuard, Forward, Gradient };

/// States each cause of that kind, with its chain and a repair that has been tried on a copy.
void report_causes(NumericKind kind, PassManager& passes, Findings& findings);

}  // namespace torchvet::rules

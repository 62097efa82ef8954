#pragma once

#include "ir/check_plan.h"
#include "passes/instrument.h"

namespace torchvet {

/// The checks for an archive of this graph.
CheckPlan plan_checks(PassManager& passes, ProbeScope scope);

}  // namespace torchvet

#pragma once

#include <string>
#include <vector>

#include "passes/finding.h"
#include "reports/sources.h"

namespace torchvet {

/// A name for each finding, in order, that lasts from one check to the next: `HASH:N`.
///
/// The hash covers the rule, the tensors, the file's name without its folder, the function and the
/// statement's bare code, and inside a library the same of the user's call. A finding without a
/// line has the target's name instead, and one in a model without code of its own the module's.
/// N counts the findings with that hash from 1, in the order of the source.
///
/// Baselines and code scanning store these, so the recipe must not change.
std::vector<std::string> fingerprints(const Report& report, Sources& sources);

}  // namespace torchvet

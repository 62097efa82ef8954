#pragma once

#include <span>
#include <string>

#include "passes/finding.h"
#include "reports/sources.h"

namespace torchvet {

struct Tool {
  std::string version;
  std::vector<const RuleInfo*> rules;
};

/// The reports as one run of a SARIF 2.1.0 log. `failures` are the models that could not be
/// checked.
std::string render_sarif(std::span<const Report> reports, std::span<const std::string> failures,
                         const Tool& tool, Sources& sources);

}  // namespace torchvet

#pragma once

#include <string>

#include "passes/finding.h"

namespace torchvet {

/// Carries a report from a worker to the command. This is no stored format.
std::string to_bytes(const Report& report);
Report report_from(const std::string& bytes);

}  // namespace torchvet

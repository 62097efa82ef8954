#pragma once

#include <string>

#include "driver/options.h"
#include "passes/finding.h"

namespace torchvet {

/// Loads the archive, analyses it and reruns it to confirm. Throws InputError.
Report check(const std::string& path, const CheckOptions& options);

/// A table of the tensors that the model holds.
std::string list_tensors(const std::string& path, const CheckOptions& options);

/// The textual IR, with each value's range.
std::string print_ir(const std::string& path, const CheckOptions& options);

}  // namespace torchvet

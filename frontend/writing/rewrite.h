#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "frontend/archive.h"
#include "ir/check_plan.h"

namespace torchvet {

/// New contents for some records of an archive.
using Records = std::map<std::string, std::string>;

/// Each of these gives the records that change when the plan's checks are put into the graph. The
/// rest, with all weights and names, stay as they are.
Records check_script(const Archive& archive, const CheckPlan& plan);
Records check_exported_program(const Archive& archive, const CheckPlan& plan);

/// Hands `write` the archive at `path` with the checks in it, piece by piece. Throws InputError.
void write_with_checks(const std::string& path, const CheckPlan& plan,
                       const std::function<void(std::string_view)>& write);

}  // namespace torchvet

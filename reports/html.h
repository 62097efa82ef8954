#pragma once

#include <span>
#include <string>

#include "reports/sarif.h"

namespace torchvet {

/// The reports as one page that loads nothing. `failures` are the models that could not be checked.
std::string render_html(std::span<const Report> reports, std::span<const std::string> failures,
                        const Tool& tool, Sources& sources);

}  // namespace torchvet

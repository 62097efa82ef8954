#pragma once

#include <span>
#include <string>

#include "passes/finding.h"
#include "reports/sources.h"

namespace torchvet {

/// The reports as a compiler would print them.
std::string render_text(std::span<const Report> reports, Sources& sources, bool colour);

/// One finding of such a report, without the blank line after it.
std::string render_finding(const Finding& finding, Sources& sources, bool colour);

/// With control characters spelled out, so that a name or source line cannot steer the terminal.
std::string printable(std::string_view text);

/// The same, but line ends stay.
std::string printable_lines(std::string_view text);

/// How many columns of a terminal printable text takes.
size_t width_of(const std::string& text);

}  // namespace torchvet

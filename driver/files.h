#pragma once

#include <string>
#include <string_view>

namespace torchvet {

/// Replaces the file at once or not at all, and makes its folder. Throws InputError.
void write_file(const std::string& path, std::string_view content);

}  // namespace torchvet

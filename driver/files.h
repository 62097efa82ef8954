#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace torchvet {

/// A text file that can be read again, unlike a pipe. Throws InputError.
std::string read_file(const std::string& path);

/// Replaces the file at once or not at all, and makes its folder. Throws InputError.
void write_file(const std::string& path, std::string_view content);

/// As above for content that comes in pieces. If `produce` throws, the file stays as it was.
using Sink = std::function<void(std::string_view)>;
void write_file(const std::string& path, const std::function<void(const Sink&)>& produce);

}  // namespace torchvet

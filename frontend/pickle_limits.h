#pragma once

#include <cstdint>
#include <string_view>

namespace torchvet {

/// What the reader of a pickle does with a value that stands in several places.
enum class Repeats : uint8_t { Visits, Skips };

/// Throws InputError for a pickle that would exhaust the memory or the stack of whoever reads it.
/// LibTorch's unpickler believes every length and index, and builds values of any depth.
void check_pickle(std::string_view pickle, Repeats repeats);

}  // namespace torchvet

#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace torchvet {

/// What the reader of a pickle does with a value that stands in several places.
enum class Repeats : uint8_t { Visits, Skips };

/// Throws InputError for a pickle that would exhaust the memory or the stack of whoever reads it.
/// LibTorch's unpickler believes every length and index, and builds values of any depth.
void check_pickle(std::string_view pickle, Repeats repeats);

/// An opcode that makes an object in a way that LibTorch's unpickler gets wrong.
struct OddObject {
  enum Kind : uint8_t {
    NewWithArguments,  ///< NEWOBJ, as of a namedtuple. The arguments would be dropped.
    StateAfterCall,    ///< BUILD on what a call has returned, as of a NumPy array.
  };
  Kind kind;
  size_t begin;  ///< Of the opcodes that give the object.
  size_t at;
};

/// Throws InputError if the pickle is damaged.
std::vector<OddObject> find_odd_objects(std::string_view pickle);

}  // namespace torchvet

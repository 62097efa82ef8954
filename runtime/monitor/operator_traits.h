#pragma once

#include <llvm/ADT/SmallVector.h>

#include <cstdint>
#include <string>

namespace c10 {
class OperatorHandle;
}

namespace torchvet::monitor {

/// Whose code does an operator's work, if that is plain IEEE arithmetic, which `FloatFlags` sees.
/// Functions such as `log` and `sqrt` return NaN without raising a flag.
enum class Arithmetic : uint8_t { Unknown, LibTorch, MatrixLibrary };

/// What the monitor has to know of an operator. Most of it follows from the schema, so operators
/// that the table does not have are watched too.
struct Traits {
  enum class Kind : uint8_t {
    Inert,      ///< Writes no element, or not in the order of the stream: views, collectives.
    Allocates,  ///< Leaves its result uninitialised.
    Adopts,     ///< Returns its operand, which was filled from Python's numbers or an array.
    Copies,     ///< Each result element is an operand's element or a constant.
    Computes,
  };
  struct Use {
    bool is_read = true;
    bool is_written = false;
  };

  std::string name;  ///< As users write it: "log", "my_library::kernel".
  Kind kind = Kind::Computes;
  llvm::SmallVector<Use, 8> arguments;
  Arithmetic arithmetic = Arithmetic::Unknown;
  /// Its lists run side by side, and their elements have nothing to do with each other.
  bool is_per_index = false;
  /// `backward()` calls it on the loss.
  bool seeds_backward = false;
  /// `GradScaler` calls it after each step, taken or skipped.
  bool updates_scale = false;
};

/// The result lives as long as the process.
const Traits& traits_of(const c10::OperatorHandle& op);

}  // namespace torchvet::monitor

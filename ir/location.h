#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include <compare>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

namespace torchvet {

/// One line of a Python call stack. Lines and columns count from 1, and 0 is unknown.
struct Frame {
  std::string file;
  unsigned line = 0;
  std::string function;
  unsigned column = 0;
  unsigned end_column = 0;      ///< Just past the expression, or 0 if it goes on to the next line.
  std::string text;             ///< The source line, where the archive keeps it.
  bool asks_for_check = false;  ///< It calls torchvet, and is no part of the model.

  bool is_inside_torch() const;
};

using CallStack = std::vector<Frame>;

/// Where a node stands in its archive, for writing a check there. In TorchScript it is a call in a
/// `code/` record, and in an exported program `record` is the name of the node's first result.
struct Anchor {
  std::string record;
  size_t begin = 0;
  size_t end = 0;

  auto operator<=>(const Anchor&) const = default;
};

struct Location {
  std::shared_ptr<const CallStack> stack;  ///< Outermost call first. Shared between layers.
  std::string module_path;                 ///< As `named_modules()` spells it.

  std::shared_ptr<const Anchor> anchor;

  /// The innermost frame that is not PyTorch's own, or null.
  const Frame* user_frame() const;
  /// The user's frame or, if that is a library's, the innermost call from outside all libraries.
  const Frame* frame_outside(llvm::function_ref<bool(const Frame&)> is_library) const;

  /// Faults with the same key make one finding: those on one line, which for a line of an installed
  /// package is reached from one line of the user's.
  using LineKey = std::tuple<std::string, unsigned, std::string, unsigned>;
  LineKey line_key() const;
};

}  // namespace torchvet

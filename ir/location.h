#pragma once

#include <compare>
#include <memory>
#include <string>
#include <vector>

namespace torchvet {

/// One line of a Python call stack. Lines and columns count from 1, and 0 is unknown.
struct Frame {
  std::string file;
  unsigned line = 0;
  std::string function;
  unsigned column = 0;
  unsigned end_column = 0;  ///< Just past the expression, or 0 if it goes on to the next line.
  std::string text;         ///< The source line, where the archive keeps it.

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
};

}  // namespace torchvet

#pragma once

#include <llvm/ADT/StringRef.h>

#include <string>

#include "bridge/operators.h"

namespace torchvet {

/// Why LibTorch cannot read a file. It meets much damage with an assertion, whose text blames
/// PyTorch; this keeps only what was wrong.
inline std::string damage_behind(const std::exception& error) {
  const std::string reason = reason_of(error);
  const auto [condition, rest] = llvm::StringRef(reason).split(" INTERNAL ASSERT FAILED");
  if (rest.empty()) return condition.split("  (Could this error message").first.str();
  const llvm::StringRef message = rest.split("please report a bug to PyTorch.").second.trim();
  return message.empty() ? "it is malformed: LibTorch expects " + condition.str() : message.str();
}

}  // namespace torchvet

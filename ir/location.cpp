#include "ir/location.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringRef.h>

#include <algorithm>

namespace torchvet {

bool Frame::is_inside_torch() const {
  std::string path = "/" + file;
  std::ranges::replace(path, '\\', '/');
  // A user's folder may be called `torch` too, so the next part has to be PyTorch's.
  for (const char* part : {"-packages/torch/", "/torch/nn/", "/torch/jit/", "/torch/autograd/",
                           "/torch/functional.py", "/torch/_", "/torch/fx/", "<eval_with_key>"}) {
    if (llvm::StringRef(path).contains(part)) return true;
  }
  return false;
}

const Frame* Location::user_frame() const {
  if (!stack) return nullptr;
  for (const Frame& frame : llvm::reverse(*stack)) {
    if (frame.line > 0 && !frame.file.empty() && !frame.is_inside_torch()) return &frame;
  }
  return nullptr;
}

}  // namespace torchvet

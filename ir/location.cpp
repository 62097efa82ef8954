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

const Frame* Location::frame_outside(llvm::function_ref<bool(const Frame&)> is_library) const {
  const Frame* inner = user_frame();
  if (inner == nullptr || !is_library(*inner)) return inner;
  for (const Frame& frame : llvm::reverse(*stack)) {
    if (frame.line > 0 && frame.file.ends_with(".py") && !frame.is_inside_torch() &&
        !is_library(frame))
      return &frame;
  }
  return inner;
}

Location::LineKey Location::line_key() const {
  const Frame* inner = user_frame();
  if (inner == nullptr) return {};
  const Frame* call = frame_outside([](const Frame& frame) {
    const llvm::StringRef file = frame.file;
    return file.contains("site-packages") || file.contains("dist-packages");
  });
  return {inner->file, inner->line, call->file, call->line};
}

}  // namespace torchvet

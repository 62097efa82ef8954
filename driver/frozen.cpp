#include "driver/frozen.h"

#include <llvm/ADT/STLExtras.h>

#include "driver/spelling.h"
#include "ir/error.h"
#include "ir/text.h"

namespace torchvet {

void require_frozen_tensors(llvm::ArrayRef<ModuleTensor> tensors, const Settings& settings) {
  std::vector<std::string> names;
  for (const ModuleTensor& tensor : tensors) {
    for (llvm::StringRef name : tensor.names) {
      for (; !name.empty(); name = name.take_front(name.contains('.') ? name.rfind('.') : 0))
        names.push_back(name.str());
    }
  }
  for (const std::string& glob : settings.frozen) {
    const Settings alone{.frozen = {glob}};
    if (llvm::any_of(tensors, std::bind_front(&Settings::declares_frozen, &alone))) continue;
    throw InputError(format(
        "frozen `{0}` matches no parameter; {1}", glob,
        names.empty() ? "the model has none" : "did you mean `" + nearest(glob, names) + "`?"));
  }
}

}  // namespace torchvet

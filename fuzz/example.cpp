// Any file that is given to --example is refused, or holds tensors whose range can be guessed.

#include "bridge/values.h"
#include "frontend/inputs.h"
#include "frontend/plain_data.h"
#include "fuzz/support.h"

using namespace torchvet;

extern "C" [[gnu::visibility("default")]] int LLVMFuzzerTestOneInput(const char* data,
                                                                     size_t size) {
  try {
    const c10::IValue example = read_plain_data(Archive(copy_of(data, size)), "data");
    Model model;
    for (const auto& argument : bind_example(example, {"x", "mask", "rest"}, false)) {
      map_leaves(argument.value_or(c10::IValue()), "x",
                 [&](const c10::IValue& leaf, const std::string& path) {
                   if (leaf.isTensor())
                     add_input(model, path, type_of(leaf.toTensor()), leaf.toTensor());
                   return leaf;
                 });
    }
    llvm::for_each(model.example, touch);
    assume_input_ranges(model, {});
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the callers word each refusal
  }
  return 0;
}

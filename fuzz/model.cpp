// Any file is refused with an InputError, or is a model that the analyses get through.

#include "frontend/load.h"
#include "fuzz/support.h"
#include "ir/error.h"
#include "ir/verifier.h"
#include "passes/coverage.h"
#include "passes/explicit_writes.h"
#include "passes/rule.h"

using namespace torchvet;

extern "C" [[gnu::visibility("default")]] int LLVMFuzzerTestOneInput(const char* data,
                                                                     size_t size) {
  if (size == 0) return 0;  // It cannot be mapped, and so never gets this far.
  Model model;
  try {
    model = read_model(copy_of(data, size), {});
    make_writes_explicit(model.graph);
    verify(model.graph);
  } catch (const InputError&) {
    return 0;
  }
  llvm::for_each(model.tensors, touch);
  llvm::for_each(model.example, touch);
  PassManager passes(model.graph, {}, nullptr);
  run_rules(passes, all_rules());
  measure_coverage(passes);
  return 0;
}

// Any text is refused with an InputError, or is a graph that prints and reads back the same.

#include <llvm/ADT/Twine.h>
#include <llvm/Support/ErrorHandling.h>

#include "ir/error.h"
#include "ir/parser.h"
#include "ir/printer.h"
#include "ir/verifier.h"

using namespace torchvet;

extern "C" [[gnu::visibility("default")]] int LLVMFuzzerTestOneInput(const char* data,
                                                                     size_t size) {
  std::vector<Graph> graphs;
  try {
    graphs = parse_graphs({data, size}, "");
    for (const Graph& graph : graphs) verify(graph);
  } catch (const InputError&) {
    return 0;
  }
  for (const Graph& graph : graphs) {
    const std::string printed = to_text(graph);
    if (to_text(parse_graphs(printed, "").at(0)) != printed)
      llvm::report_fatal_error("this reads back as another graph:\n" + llvm::Twine(printed));
  }
  return 0;
}

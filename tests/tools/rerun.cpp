// rerun MODEL EXAMPLE SEED RESULT
//
// Runs an archive through the IR with a probe on every value, and saves
// (outputs, grad_outputs, [(names, gradient)]) for a comparison with stock PyTorch.

#include <torch/csrc/jit/serialization/pickle.h>

#include <fstream>
#include <iostream>

#include "bridge/operators.h"
#include "frontend/load.h"
#include "ir/verifier.h"
#include "passes/explicit_writes.h"
#include "runtime/graph_executor.h"
#include "runtime/oracle.h"

namespace torchvet {
namespace {

c10::IValue result_of(const Graph& graph, const Run& run) {
  Stack gradients;
  for (size_t i = 0; i < graph.tensors.size(); ++i) {
    if (!graph.tensors[i].is_trainable()) continue;
    const at::Tensor& gradient = run.gradients[i];
    gradients.emplace_back(c10::ivalue::Tuple::create(
        graph.tensors[i].names, gradient.defined() ? gradient : c10::IValue()));
  }
  return c10::ivalue::Tuple::create(run.outputs, run.grad_outputs,
                                    c10::ivalue::Tuple::create(std::move(gradients)));
}

void rerun(const std::string& path, const std::string& example, uint64_t seed,
           const std::string& result) {
  Model model = load_model(path, {.example = load_example(example)});
  make_writes_explicit(model.graph);
  verify(model.graph);
  ModelOracle oracle(model);
  PassManager passes(model.graph, {}, &oracle);
  const Instrumented instrumented(passes, ProbeScope::All);
  verify(instrumented.graph());

  const Run run = GraphExecutor(instrumented, model).run({.inputs = model.example, .seed = seed});
  if (run.failure) {
    const auto node = run.failure->node;
    throw std::runtime_error((node ? instrumented.graph().node(*node).op : "backward") + ": " +
                             run.failure->reason);
  }
  const std::vector<char> bytes = torch::jit::pickle_save(result_of(model.graph, run));
  std::ofstream(result, std::ios::binary).write(bytes.data(), std::ssize(bytes));
}

}  // namespace
}  // namespace torchvet

int main(int argc, char** argv) {
  try {
    if (argc != 5) throw std::runtime_error("usage: rerun MODEL EXAMPLE SEED RESULT");
    torchvet::rerun(argv[1], argv[2], std::stoull(argv[3]), argv[4]);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    std::_Exit(1);
  }
  std::_Exit(0);
}

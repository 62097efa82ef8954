// A user's C++ program: `run_instrumented MODEL VALUE` calls the model on two tensors of that
// value.

#include <ATen/ops/full.h>
#include <torch/csrc/jit/serialization/import.h>

#include <iostream>

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv, argv + argc);
  const at::Tensor input = at::full({2, 3}, std::stod(arguments.at(2)));
  torch::jit::load(arguments.at(1)).forward({input, input});
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what();
  return 1;
}

#include "runtime/backward.h"

#include <ATen/ops/rand.h>
#include <torch/csrc/autograd/autograd.h>

namespace torchvet {

std::vector<at::Tensor> leaves_for(const Trial& trial) {
  const bool wanted = trial.observer != nullptr && trial.observer->differentiates();
  std::vector<at::Tensor> leaves = trial.inputs;
  for (at::Tensor& leaf : leaves)
    leaf = leaf.detach().requires_grad_(wanted && leaf.is_floating_point());
  return leaves;
}

void run_backward(Run& run, const std::vector<at::Tensor>& leaves, bool through_grad_fields) {
  std::vector<at::Tensor> roots;
  for (const at::Tensor& output : run.outputs) {
    if (!output.requires_grad()) continue;
    roots.push_back(output);
    const at::Tensor weights = at::rand(output.sizes()).add(0.5).div(output.numel());
    run.grad_outputs.push_back(weights.to(output.device(), output.scalar_type()));
  }
  std::vector<at::Tensor> wanted;
  std::ranges::copy_if(leaves, std::back_inserter(wanted),
                       [](const at::Tensor& leaf) { return leaf.defined(); });
  if (roots.empty() || wanted.empty()) return;

  std::vector<at::Tensor> gradients;
  if (through_grad_fields) {
    for (const at::Tensor& leaf : wanted) leaf.mutable_grad().reset();
    torch::autograd::backward(roots, run.grad_outputs, /*retain_graph=*/true);
    for (const at::Tensor& leaf : wanted) gradients.push_back(leaf.grad());
  } else {
    // Part of the graph may be the user's, made before the run.
    gradients = torch::autograd::grad(roots, wanted, run.grad_outputs, /*retain_graph=*/true,
                                      /*create_graph=*/false, /*allow_unused=*/true);
  }
  for (size_t i = 0, next = 0; i < leaves.size(); ++i) {
    if (leaves[i].defined()) run.gradients[i] = gradients[next++];
  }
  for (at::Tensor& output : run.outputs) output = output.detach();
}

}  // namespace torchvet

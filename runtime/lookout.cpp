#include "runtime/lookout.h"

#include <ATen/core/grad_mode.h>
#include <llvm/ADT/STLExtras.h>
#include <torch/csrc/autograd/autograd.h>

#include <ranges>

#include "ir/op_table.h"

namespace torchvet {
namespace {

constexpr double kLeak = 0.01;

/// A scalar on the tensor's device, which is NaN if an element lies in the region.
at::Tensor nan_if_any_in(const at::Tensor& tensor, const Range& region) {
  const at::Tensor values = tensor.detach().to(tensor.is_mps() ? at::kFloat : at::kDouble);
  at::Tensor sign = values.new_zeros({});
  for (const Interval piece : region.finite_part().pieces())
    sign.masked_fill_(values.ge(piece.low).logical_and(values.le(piece.high)).any(), kNaN);
  return sign;
}

}  // namespace

Lookout::Lookout(llvm::ArrayRef<const Suspicion*> open, const Graph& graph) : graph_(graph) {
  size_t found = 0;
  for (const Suspicion* suspicion : open) {
    has_bounds_ |= !suspicion->bounds.empty();
    for (const Fault& fault : suspicion->faults) faults_[fault.node->id] = &fault;
  }
  for (const Node* node : graph.body.nodes) {
    if (faults_.count(node->id) != 0 && ++found == faults_.size()) last_ = node->id;
  }
}

void Lookout::steer(const Aim& aim, const Levers& levers, bool all_elements) {
  aim_ = aim;
  levers_ = &levers;
  all_elements_ = all_elements;
}

bool Lookout::is_flat(const Node& node) const {
  return aim_ && node.id != aim_->node->id && node.id < levers_->behind.size() &&
         levers_->behind[node.id] && node.spec != nullptr && node.spec->form == Form::Elementwise &&
         !node.is_any_of("where masked_fill") &&
         (node.spec->passes_gradient_at != nullptr || node.spec->gradient == Gradient::Zero);
}

/// The integer input that the node converts to floats, if it does. The result stands in for it.
std::optional<size_t> Lookout::relaxed_input(const Node& node) const {
  if (!aim_ || node.input(0) == nullptr || !is_integral(node.input(0)->type.dtype) ||
      !node.is_any_of("to _to_copy type_as") || is_integral(node.results[0]->type.dtype)) {
    return std::nullopt;
  }
  for (const size_t index : levers_->inputs) {
    if (graph_.inputs[index].value->id == node.input(0)->id) return index;
  }
  return std::nullopt;
}

bool Lookout::watches(const Node& node) const {
  return faults_.count(node.id) != 0 || (aim_ && node.id == aim_->node->id) || is_flat(node) ||
         relaxed_input(node);
}

void Lookout::before(const Node& node, const std::vector<at::Tensor>& operands) {
  const Fault* fault = faults_.lookup(node.id);
  if (fault != nullptr && fault->born_in_backward && fault->hazard.operand < operands.size()) {
    const at::Tensor& operand = operands[fault->hazard.operand];
    hit_ = hit_ || fault->hazard.kind == Hazard::Kind::Undefined || !operand.defined() ||
           operand.is_complex() || operand.layout() != at::kStrided;
    if (may_end_early()) signs_.push({operand, nan_if_any_in(operand, fault->hazard.region)});
  }
  if (aim_ && node.id == aim_->node->id && aim_->operand && !aimed_.defined()) {
    // The operator may overwrite it.
    const at::Tensor& operand = operands.at(*aim_->operand);
    if (operand.defined()) aimed_ = operand.clone();
  }
  leaked_.reset();
  if (is_flat(node) && operands[0].defined() && operands[0].requires_grad() &&
      !operands[0].is_leaf())
    leak_through(operands[0]);
}

/// The hooks do nothing in the run's own backward, which stays what stock PyTorch computes.
void Lookout::leak_through(const at::Tensor& operand) {
  leaked_ = std::make_shared<at::Tensor>();
  operand.register_hook([leaking = leaking_, leaked = leaked_](const at::Tensor& gradient) {
    const bool leaks =
        *leaking && gradient.defined() && leaked->defined() && leaked->sizes() == gradient.sizes();
    return leaks ? gradient.add(leaked->to(gradient.scalar_type()), kLeak) : gradient;
  });
}

bool Lookout::after(const Node& node, const std::vector<at::Tensor>& results) {
  if (results.empty()) return true;
  // A leaf could not be written to in place, so the gradient is taken at a zero that is added.
  if (const auto index = relaxed_input(node);
      index && !results[0].requires_grad() && !relaxed_.contains(*index)) {
    results[0].add_(relaxed_[*index] = results[0].clone().zero_().requires_grad_());
  }
  if (leaked_ && results[0].requires_grad()) {
    results[0].register_hook(
        [leaked = leaked_](const at::Tensor& gradient) { *leaked = gradient; });
  }
  if (aim_ && node.id == aim_->node->id && !aim_->operand && !aimed_.defined())
    aimed_ = results[0].clone();
  if (faults_.count(node.id) != 0 && may_end_early()) signs_.push(results);
  if (last_ != node.id || !may_end_early()) return true;
  hit_ = llvm::any_of(signs_.read(), [](const Reading& sign) { return !sign.summary.is_finite(); });
  return hit_;
}

void Lookout::restart() {
  signs_ = {};
  hit_ = false;
  aimed_.reset();
  relaxed_.clear();
  *leaking_ = false;
}

void Lookout::finish(const std::vector<at::Tensor>& inputs,
                     const std::vector<at::Tensor>& tensors) {
  slope = {.inputs = std::vector<at::Tensor>(inputs.size()),
           .tensors = std::vector<at::Tensor>(tensors.size())};
  try {
    take_slope(inputs, tensors);
  } catch (const c10::Error&) {  // NOLINT(bugprone-empty-catch): corners need no derivative
  }
}

void Lookout::take_slope(const std::vector<at::Tensor>& inputs,
                         const std::vector<at::Tensor>& tensors) {
  if (!aim_ || !aimed_.defined() || aimed_.numel() == 0 || aimed_.is_complex() ||
      aimed_.layout() != at::kStrided)
    return;
  const at::AutoGradMode on(true);
  const at::Tensor distances = aim_->distances(std::exchange(aimed_, {}).cpu());
  const at::Tensor sound = distances.masked_select(distances.isfinite());
  if (sound.numel() == 0) return;
  const at::Tensor nearest = sound[sound.argmin().item<int64_t>()];
  const at::Tensor objective = all_elements_ ? sound.mean() : nearest;
  slope.distance = nearest.item<double>();
  slope.objective = objective.item<double>();

  std::vector<at::Tensor> leaves;
  std::vector<at::Tensor*> places;
  const auto want = [&](const at::Tensor& leaf, at::Tensor& place) {
    if (!leaf.defined() || !leaf.requires_grad()) return;
    leaves.push_back(leaf);
    places.push_back(&place);
  };
  for (const size_t i : levers_->inputs)
    want(relaxed_.contains(i) ? relaxed_[i] : inputs[i], slope.inputs[i]);
  for (const size_t i : levers_->parameters) want(tensors[i], slope.tensors[i]);
  if (leaves.empty() || !objective.requires_grad()) return;
  *leaking_ = true;
  const auto gradients = torch::autograd::grad({objective}, leaves, {}, /*retain_graph=*/true,
                                               false, /*allow_unused=*/true);
  for (const auto& [place, gradient] : std::views::zip(places, gradients)) {
    if (gradient.defined()) *place = gradient.to_dense().cpu().to(at::kDouble).nan_to_num(0);
  }
}

}  // namespace torchvet

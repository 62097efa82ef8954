#include "passes/tensor_census.h"

#include <llvm/ADT/STLExtras.h>

#include <ranges>

#include "passes/untrained.h"

namespace torchvet {
namespace {

using Training = TensorCensus::Training;

Training training_of(const ModuleTensor& tensor, PassManager& passes) {
  const bool is_parameter = tensor.kind == ModuleTensor::Kind::Parameter;
  if (!tensor.requires_grad) return is_parameter ? Training::Frozen : Training::NoWeights;
  const Judgement judgement = judge(tensor, passes);
  if (judgement.reach == Reach::Flows && tensor.optimized.value_or(is_parameter))
    return Training::Trains;
  if (passes.settings().declares_frozen(tensor)) return Training::Frozen;
  const bool is_certain = !tensor.may_be_used &&
                          is_settled(judgement.doubt, passes.evidence && judgement.node != nullptr);
  return is_certain ? Training::Never : Training::Unknown;
}

}  // namespace

std::shared_ptr<const TensorCensus> take_census(PassManager& passes) {
  auto census = std::make_shared<TensorCensus>();
  for (const ModuleTensor& tensor : passes.graph().tensors) {
    if (tensor.kind == ModuleTensor::Kind::Constant) continue;
    census->tensors.push_back({tensor.names, std::string(name_of(tensor.kind)), tensor.value->type,
                               training_of(tensor, passes), tensor.storage.device,
                               tensor.is_registered()});
  }
  const auto& nodes = passes.graph().body.nodes;
  const auto first =
      llvm::find_if(nodes, [](const Node* node) { return node->location.user_frame() != nullptr; });
  if (first != nodes.end()) census->first_line = (*first)->location;
  return census;
}

std::shared_ptr<const TensorCensus> combine(const TensorCensus& first, const TensorCensus& second) {
  auto both = std::make_shared<TensorCensus>(first);
  for (auto [known, other] : std::views::zip(both->tensors, second.tensors))
    known.training = std::max(known.training, other.training);
  return both;
}

}  // namespace torchvet

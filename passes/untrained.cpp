#include "passes/untrained.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringRef.h>

#include "ir/op_table.h"

namespace torchvet {
namespace {

using Received = TrainingEvidence::Received;
using Doubt = Judgement::Doubt;

/// `experts.3.weight` and `experts.12.weight` give the same, as do `expert_3` and `expert_12`.
std::string without_indices(std::string name) {
  for (size_t i = name.size(); i-- > 1;) {
    if (name[i - 1] != '.' && name[i - 1] != '_') continue;
    name.erase(i, std::min(name.find_first_not_of("0123456789", i), name.size()) - i);
  }
  return llvm::StringRef(name).ltrim("0123456789").str();
}

bool has_training_neighbour(const ModuleTensor& tensor, PassManager& passes) {
  const std::vector<ModuleTensor>& all = passes.graph().tensors;
  const std::string stem = without_indices(tensor.names[0]);
  for (size_t i = 0; i < all.size(); ++i) {
    const bool trains = passes.evidence ? passes.evidence->received[i] >= Received::Noise
                                        : passes.training().reach(*all[i].value) == Reach::Flows;
    if (trains && all[i].is_trainable() && all[i].value->type == tensor.value->type &&
        without_indices(all[i].names[0]) == stem) {
      return true;
    }
  }
  return false;
}

/// The custom function that comes first after the tensor, whose backward may drop its gradient.
const Node* next_custom_function(const ModuleTensor& tensor, PassManager& passes) {
  const Node* use = passes.first_use(*tensor.value);
  const auto& nodes = passes.graph().body.nodes;
  const auto found = std::find_if(llvm::find(nodes, use), nodes.end(),
                                  [](const Node* node) { return node->op == op::kCustom; });
  return found == nodes.end() ? nullptr : *found;
}

Judgement from_graph(const ModuleTensor& tensor, PassManager& passes) {
  const Graph& graph = passes.graph();
  Judgement judgement{passes.training().reach(*tensor.value),
                      passes.training().obstacle(*tensor.value)};
  if (judgement.reach == Reach::Flows) return judgement;
  if (judgement.reach == Reach::None) judgement.node = passes.first_use(*tensor.value);
  if (graph.capture == Capture::Export && judgement.reach == Reach::Zero &&
      judgement.node->spec->gradient == Gradient::Zero) {
    judgement.doubt = Doubt::CustomBackwardLost;
  }
  if (graph.is_one_path && !tensor.names.empty()) {
    const bool routed = !passes.evidence || passes.evidence->paths_differed;
    judgement.doubt = routed && judgement.node == nullptr && has_training_neighbour(tensor, passes)
                          ? Doubt::LikelyOtherPath
                          : Doubt::OtherPath;
  }
  return judgement;
}

}  // namespace

bool is_meant_to_train(const ModuleTensor& tensor, const Settings& settings) {
  return tensor.is_trainable() && !tensor.may_be_used && tensor.value->type.count() != 0 &&
         !settings.declares_frozen(tensor);
}

Judgement judge(const ModuleTensor& tensor, PassManager& passes) {
  const Judgement analysed = from_graph(tensor, passes);
  if (!passes.evidence) return analysed;
  const Received received = passes.evidence->received[&tensor - passes.graph().tensors.data()];
  if (analysed.reach == Reach::Zero)
    return received == Received::Gradient ? Judgement{Reach::Flows} : analysed;
  if (analysed.reach != Reach::Flows)
    return received == Received::Nothing ? analysed : Judgement{Reach::Flows};
  if (received >= Received::Noise || !tensor.is_trainable()) return analysed;

  // The graph has a path, and no step got anything along it.
  const Node* custom = next_custom_function(tensor, passes);
  if (received == Received::Nothing)
    return custom == nullptr ? analysed : Judgement{Reach::Blocked, custom};
  const bool explained =
      llvm::any_of(passes.cancelled_biases(),
                   [&](const CancelledBias& bias) { return bias.tensor == &tensor; }) ||
      has_training_neighbour(tensor, passes);
  if (explained) return analysed;
  if (custom != nullptr) return {Reach::Zero, custom, Doubt::OnlySteps};
  // Code that selects by data, as a detector does its anchors, may select this part for other data.
  return {Reach::Zero, passes.first_use(*tensor.value),
          passes.graph().is_one_path ? Doubt::LikelyOtherPath : Doubt::OnlySteps};
}

}  // namespace torchvet

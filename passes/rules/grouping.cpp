#include "passes/rules/grouping.h"

#include <fnmatch.h>

#include "ir/text.h"

namespace torchvet::rules {

std::string TensorGroup::sentence(std::string_view singular, std::string_view plural) const {
  return listed(names) + " " + std::string(names.size() == 1 ? singular : plural);
}

bool on_same_line(const Node* a, const Node* b) {
  const Frame* first = a == nullptr ? nullptr : a->location.user_frame();
  const Frame* second = b == nullptr ? nullptr : b->location.user_frame();
  if (first == nullptr || second == nullptr) return first == second;
  return first->line == second->line && first->file == second->file;
}

void add_by_line(std::vector<TensorGroup>& groups, const Node* node, const ModuleTensor& tensor) {
  const auto found =
      llvm::find_if(groups, [&](const TensorGroup& g) { return on_same_line(g.node, node); });
  TensorGroup& group = found == groups.end() ? groups.emplace_back(TensorGroup{node}) : *found;
  if (!tensor.names.empty() && !llvm::is_contained(group.names, tensor.names[0])) {
    group.names.push_back(tensor.names[0]);
  }
}

bool is_declared_frozen(const ModuleTensor& tensor, const Settings& settings) {
  for (const std::string& glob : settings.frozen) {
    for (const std::string& name : tensor.names) {
      // A module's name stands for all its parameters.
      if (fnmatch(glob.c_str(), name.c_str(), 0) == 0 ||
          fnmatch((glob + ".*").c_str(), name.c_str(), 0) == 0) {
        return true;
      }
    }
  }
  return false;
}

std::vector<const ModuleTensor*> trainable_with(Reach reach, PassManager& passes) {
  std::vector<const ModuleTensor*> found;
  for (const ModuleTensor& tensor : passes.graph().tensors) {
    if (tensor.is_trainable() && !tensor.may_be_used && tensor.value->type.count() != 0 &&
        passes.gradients().reach(*tensor.value) == reach &&
        !is_declared_frozen(tensor, passes.settings())) {
      found.push_back(&tensor);
    }
  }
  return found;
}

}  // namespace torchvet::rules

#pragma once

#include <llvm/ADT/STLExtras.h>

#include <vector>

#include "passes/rule.h"

namespace torchvet::rules {

/// The tensors that one finding is about.
struct TensorGroup {
  const Node* node;  ///< Where the finding stands; may be null.
  std::vector<std::string> names;

  /// "`a` and `b` never train", from the singular and plural of what follows the names.
  std::string sentence(std::string_view singular, std::string_view plural) const;
};

/// Adds the tensor to the group of the node's source line.
void add_by_line(std::vector<TensorGroup>& groups, const Node* node, const ModuleTensor& tensor);

bool on_same_line(const Node* a, const Node* b);

/// Whether `--frozen` names the tensor.
bool is_declared_frozen(const ModuleTensor& tensor, const Settings& settings);

/// The parameters that are meant to train, and whose best path to an output is `reach`.
std::vector<const ModuleTensor*> trainable_with(Reach reach, PassManager& passes);

}  // namespace torchvet::rules

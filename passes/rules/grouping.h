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

/// The list or tuple that a name goes through, as `blocks` in `blocks.0.weight`, or else "".
std::string sequence_in(const std::string& name);

bool on_same_line(const Node* a, const Node* b);

/// States one finding about all the tensors that `applies` to, if there are any, at the first use
/// of the first. Its message is `sentence(singular, plural) + rest`.
Finding* report_together(PassManager& passes, Findings& findings,
                         llvm::function_ref<bool(const ModuleTensor&)> applies,
                         std::string_view singular, std::string_view plural, std::string_view rest);

}  // namespace torchvet::rules

#include "passes/rules/grouping.h"

#include <algorithm>

#include "ir/text.h"

namespace torchvet::rules {

std::string TensorGroup::sentence(std::string_view singular, std::string_view plural) const {
  return listed(names) + " " + std::string(names.size() == 1 ? singular : plural);
}

std::string sequence_in(const std::string& name) {
  for (size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1)) {
    if (std::isdigit(static_cast<unsigned char>(name[dot + 1])) != 0) return name.substr(0, dot);
  }
  return "";
}

bool on_same_line(const Node* a, const Node* b) {
  const auto key = [](const Node* node) {
    return node == nullptr ? Location::LineKey() : node->location.line_key();
  };
  return key(a) == key(b);
}

void add_by_line(std::vector<TensorGroup>& groups, const Node* node, const ModuleTensor& tensor) {
  const auto found =
      llvm::find_if(groups, [&](const TensorGroup& g) { return on_same_line(g.node, node); });
  TensorGroup& group = found == groups.end() ? groups.emplace_back(TensorGroup{node}) : *found;
  if (!tensor.names.empty() && !std::ranges::contains(group.names, tensor.names[0])) {
    group.names.push_back(tensor.names[0]);
  }
}

Finding* report_together(PassManager& passes, Findings& findings,
                         llvm::function_ref<bool(const ModuleTensor&)> applies,
                         std::string_view singular, std::string_view plural,
                         std::string_view rest) {
  TensorGroup group{nullptr};
  for (const ModuleTensor& tensor : passes.graph().tensors) {
    if (tensor.names.empty() || !applies(tensor)) continue;
    if (group.node == nullptr) group.node = passes.first_use(*tensor.value);
    group.names.push_back(tensor.names[0]);
  }
  if (group.names.empty()) return nullptr;
  Finding& finding =
      findings.certain(group.node, group.sentence(singular, plural).append(rest)).finding;
  finding.tensors = std::move(group.names);
  return &finding;
}

}  // namespace torchvet::rules

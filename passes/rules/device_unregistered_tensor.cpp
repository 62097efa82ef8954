#include <algorithm>
#include <map>

#include "passes/rules/grouping.h"
#include "passes/rules/rules.h"

namespace torchvet::rules {
namespace {

void run(PassManager& passes, Findings& findings) {
  std::vector<TensorGroup> groups;
  std::vector<const ModuleTensor*> seen;
  std::map<std::string, const Node*> lists;
  for (const Meeting& meeting : passes.meetings()) {
    const ModuleTensor* tensor = meeting.pinned.tensor;
    if (tensor == nullptr || tensor->kind != ModuleTensor::Kind::Attribute ||
        std::ranges::contains(seen, tensor)) {
      continue;
    }
    seen.push_back(tensor);
    // One plain list of layers is one cause, on however many lines its weights are used.
    const std::string list = tensor->names.empty() ? "" : sequence_in(tensor->names[0]);
    const Node* node =
        list.empty() ? meeting.node : lists.try_emplace(list, meeting.node).first->second;
    add_by_line(groups, node, *tensor);
  }
  for (const TensorGroup& group : groups) {
    const std::string subject = group.names.empty()
                                    ? "a tensor here is no parameter or buffer, so it stays"
                                    : group.sentence("is no parameter or buffer, so it stays",
                                                     "are no parameters or buffers, so they stay");
    Finding& finding =
        findings.certain(group.node, subject + " on the CPU when the model moves").finding;
    finding.tensors = group.names;
    const bool in_list = !group.names.empty() && !sequence_in(group.names[0]).empty();
    finding.fix =
        in_list
            ? "keep layers in an nn.ModuleList, and each tensor with self.register_buffer(name, "
              "tensor)"
            : "keep it with self.register_buffer(name, tensor), or move it here with .to(x.device)";
  }
}

}  // namespace

const Rule kUnregisteredTensor{
    {"device/unregistered-tensor", Level::Error,
     "A tensor that `.to()` leaves behind meets one that it moves.",
     R"md(`model.to("cuda")` moves parameters and buffers, and no other attribute. The model works on the
CPU, where its tests run, and raises on any accelerator.

Flagged:

```python
# in __init__
self.head = nn.Linear(8, 4)
self.mean = torch.full((8,), 0.5)  # stays behind
# in forward(self, x)
return self.head(x - self.mean)
```

Instead:

```python
# in __init__
self.head = nn.Linear(8, 4)
self.register_buffer("mean", torch.full((8,), 0.5))
# in forward(self, x)
return self.head(x - self.mean)
```

Quiet for tensors without dimensions, for indices, and for a tensor that is moved where it is
used. A trace does not keep the attribute's name.)md"},
    run,
    Subject::Placement};

}  // namespace torchvet::rules

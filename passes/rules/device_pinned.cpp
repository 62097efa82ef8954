#include "ir/text.h"
#include "passes/range/explain.h"
#include "passes/rules/grouping.h"
#include "passes/rules/rules.h"

namespace torchvet::rules {
namespace {

void run(PassManager& passes, Findings& findings) {
  const Capture capture = passes.graph().capture;
  std::vector<const Node*> reported;
  for (const Meeting& meeting : passes.meetings()) {
    const ModuleTensor* tensor = meeting.pinned.tensor;
    if (tensor != nullptr && tensor->kind != ModuleTensor::Kind::Constant) continue;
    const Node* origin = tensor == nullptr ? meeting.pinned.node : passes.first_use(*tensor->value);
    if (llvm::any_of(reported, [&](const Node* other) { return on_same_line(other, origin); }))
      continue;
    reported.push_back(origin);

    const std::string device = fixed_device(*origin).empty() ? "cpu" : fixed_device(*origin);
    const bool sends = origin->is_any_of("to _to_copy cpu cuda");
    const std::string subject = tensor != nullptr ? "this tensor is made"
                                : sends           ? "this tensor is sent"
                                                  : display_name(*origin) + " makes its tensor";
    Suspicion& suspicion = findings.certain(origin, format("{0} {1} \"{2}\", wherever the model is",
                                                           subject, sends ? "to" : "on", device));
    suspicion.node = meeting.node;
    Finding& finding = suspicion.finding;
    finding.fix = sends ? "follow the other operand: .to(x.device)" : "pass device=x.device";
    if (!on_same_line(origin, meeting.node)) {
      const char* other = meeting.moved.kind == Place::Kind::WithInput ? "the inputs" : "the model";
      finding.labels.push_back(
          {meeting.node->location, format("here it meets a tensor that moves with {0}", other)});
    }
    if (capture == Capture::Script || capture == Capture::Live) continue;
    finding.level = capture == Capture::Trace ? Level::Warning : Level::Note;
    finding.notes.push_back(format(
        "the {0} graph fixes every device, so the Python source may be right", name_of(capture)));
  }
}

}  // namespace

const Rule kPinnedDevice{
    {"device/pinned", Level::Error,
     "A tensor made on, or sent to, a fixed device meets one that moves.",
     R"md(A factory without `device=` uses the CPU, and `.cpu()` or `.cuda()` names one device for good.
The model works on that device and raises on any other.

Flagged:

```python
# in forward(self, x)
return x + torch.arange(8)  # made on the CPU
```

Instead:

```python
# in forward(self, x)
return x + torch.arange(8, device=x.device)
```

Quiet for tensors without dimensions and for indices. Tracing and export write down `x.device`
as the device that it had then. The archive is pinned even if its source is right, so this is a
warning for a trace and a note for an exported program.)md"},
    run,
    Subject::Placement};

}  // namespace torchvet::rules

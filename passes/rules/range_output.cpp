#include <llvm/ADT/SetVector.h>

#include "ir/editor.h"
#include "ir/error.h"
#include "ir/text.h"
#include "passes/range/explain.h"
#include "passes/rules/rules.h"

namespace torchvet::rules {
namespace {

bool is_inside(const Node* node, const std::string& module) {
  if (node == nullptr) return false;
  const std::string& path = node->location.module_path;
  return path.starts_with(module) && (path.size() == module.size() || path[module.size()] == '.');
}

/// The float tensors that the module makes and the rest of the model reads or returns.
llvm::SetVector<const Value*> outputs_of(const std::string& module, const Graph& graph) {
  llvm::SetVector<const Value*> outputs;
  const auto add = [&](const Value& value) {
    const bool is_float = value.type.may_hold_tensors() && !is_integral(value.type.dtype);
    if (is_float && (module.empty() || is_inside(value.producer, module))) outputs.insert(&value);
  };
  for (const Operand& output : graph.body.yields) output.for_each_value(add);
  if (module.empty()) return outputs;
  walk(graph.body, [&](const Node& node) {
    if (is_inside(&node, module) || node.op == op::kStore) return;
    node.for_each_input(add);
    for (const Block& block : node.blocks) {
      for (const Operand& yielded : block.yields) yielded.for_each_value(add);
    }
  });
  return outputs;
}

/// Clamps each output in a copy of the graph, and sees whether they then keep to the range.
bool clamp_suffices(llvm::ArrayRef<Bound> bounds, PassManager& passes) {
  Editor editor(passes.graph());
  for (const Bound& bound : bounds) {
    const Node* producer = bound.value->producer;
    if (producer == nullptr || producer->results[0] != bound.value || !producer->blocks.empty())
      return false;
    Node& own = editor.own(*producer);
    editor.wrap_result(
        own, editor.after(own, "aten.clamp", {{}, {bound.allowed.low}, {bound.allowed.high}}));
  }
  Graph repaired = std::move(editor).finish();
  const RangeAnalysis ranges(repaired, passes.constants(), GradientFlow(repaired),
                             passes.settings().weights_move);
  return llvm::all_of(bounds, [&](const Bound& bound) {
    return Range::between(bound.allowed.low, bound.allowed.high)
        .includes(ranges.facts()[repaired.value(bound.value->id)].range);
  });
}

void check(const OutputRange& contract, PassManager& passes, Findings& findings) {
  const auto outputs = outputs_of(contract.module_path, passes.graph());
  const std::string owner =
      contract.module_path.empty() ? "the model" : "`" + contract.module_path + "`";
  if (outputs.empty()) {
    throw InputError(
        format("--output-range names {0}, which returns no float tensor in this graph; "
               "see the modules with `torchvet inspect --ir`",
               owner));
  }
  const Facts& facts = passes.ranges().facts();
  std::vector<Bound> broken;
  for (const Value* output : outputs) {
    const DType dtype = output->type.dtype;
    const Interval allowed{round_to(dtype, contract.allowed.low),
                           round_to(dtype, contract.allowed.high)};
    Range range = facts[*output].range;
    range.nan = false;  // Its origin has a finding of its own.
    if (!Range::between(allowed.low, allowed.high).includes(range))
      broken.push_back({output, allowed});
  }
  if (broken.empty()) return;

  const Value& first = *broken[0].value;
  const std::string ends =
      format("{0}, {1}", short_number(contract.allowed.low), short_number(contract.allowed.high));
  Suspicion& suspicion = findings.possible(
      first.producer, format("the output of {0} can leave [{1}]: it lies in {2}", owner, ends,
                             describe(facts[first].range, first.type.dtype)));
  suspicion.bounds = broken;
  Finding& finding = suspicion.finding;
  if (facts[first].opaque) {
    suspicion.standing = Standing::Excused;
    finding.level = Level::Note;
    finding.notes.emplace_back("its range rests on an operator without a model");
  }
  Chain chain = chain_to(&first, passes.graph(), facts);
  finding.labels = std::move(chain.steps);
  if (!chain.source.empty()) finding.notes.push_back("it comes from " + chain.source);
  finding.fix = "return it with .clamp(" + ends + ")";
  finding.fix_is_proved = clamp_suffices(broken, passes);
}

void run(PassManager& passes, Findings& findings) {
  for (const OutputRange& contract : passes.settings().output_ranges)
    check(contract, passes, findings);
}

}  // namespace

const Rule kOutputRange{
    {"range/output", Level::Error, "An output can leave its `--output-range`.",
     R"md(Code after the model may count on a range, as `binary_cross_entropy` does on probabilities.
`--output-range 0:1` states one for every float output of the model, and `--output-range
head=0:1` for those of a submodule. The ends belong to the range.

Flagged:

```python
# in __init__
self.head = nn.Linear(8, 4)
# in forward(self, x)
return self.head(x)  # unbounded
# afterwards
report = torchvet.check(model, x, output_range=(0, 1))
```

Instead:

```python
# in __init__
self.head = nn.Linear(8, 4)
# in forward(self, x)
return torch.sigmoid(self.head(x))
# afterwards
report = torchvet.check(model, x, output_range=(0, 1))
```

Quiet when the range is proved, and without `--output-range`.)md"},
    run};

}  // namespace torchvet::rules

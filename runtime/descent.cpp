#include "runtime/descent.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/rand.h>
#include <llvm/ADT/StringExtras.h>

#include "ir/text.h"
#include "passes/settings.h"
#include "runtime/probe.h"

namespace torchvet {
namespace {

constexpr int kMostSteps = 10;
constexpr double kShareRedrawn = 0.3;

/// A tensor that the descent may move.
struct Handle {
  std::string name;
  size_t index;
  bool is_input;
  Interval span;
  bool discrete;
  at::Tensor original;

  at::Tensor in(const Trial& trial) const {
    if (is_input) return trial.inputs[index];
    return trial.parameters.contains(index) ? trial.parameters.at(index) : original;
  }
  const at::Tensor& in(const Slope& slope) const {
    return (is_input ? slope.inputs : slope.tensors)[index];
  }

  void set(Trial& trial, const at::Tensor& values) const {
    const at::Tensor kept = values.clamp(span.low, span.high).to(original.scalar_type());
    if (!kept.equal(in(trial))) (is_input ? trial.inputs[index] : trial.parameters[index]) = kept;
  }
};

std::vector<Handle> handles_of(const Levers& levers, const Model& model, const Trial& start) {
  std::vector<Handle> handles;
  for (const size_t index : levers.inputs) {
    const Input& input = model.graph.inputs[index];
    handles.push_back(
        {input.name, index, true, span_of(input), is_discrete(input), start.inputs[index]});
  }
  for (const size_t index : levers.parameters) {
    const at::Tensor saved = model.tensors[index].detach();
    const double reach = std::max(kParameterReach, probe(saved).range().magnitude());
    handles.push_back(
        {model.graph.tensors[index].names[0], index, false, {-reach, reach}, false, saved});
  }
  std::erase_if(handles, [](const Handle& handle) { return handle.original.is_complex(); });
  return handles;
}

/// "`w[0, 2]` at -1e-09" for a single element, and else only that the tensor was moved.
std::string describe(const std::vector<Handle>& handles, const Trial& trial) {
  std::vector<std::string> single;
  std::vector<std::string> whole;
  for (const Handle& handle : handles) {
    const at::Tensor now = handle.in(trial);
    const at::Tensor changed = now.ne(handle.original);
    const auto count = changed.sum().item<int64_t>();
    if (count > 1) whole.push_back(handle.name);
    if (count != 1) continue;
    std::vector<std::string> position;
    for (const at::Tensor& index : changed.nonzero()[0].unbind())
      position.push_back(std::to_string(index.item<int64_t>()));
    single.push_back(format("`{0}{1}` at {2}", handle.name,
                            position.empty() ? "" : "[" + llvm::join(position, ", ") + "]",
                            short_number(now.masked_select(changed).item<double>())));
  }
  if (!whole.empty()) single.push_back(listed(whole) + " steered within range");
  return llvm::join(single, ", ");
}

/// Whole numbers whose running sum follows that of `values`, so that many small moves add up.
at::Tensor rounded_together(const at::Tensor& values) {
  const at::Tensor sums = values.flatten().cumsum(0).round();
  return sums.diff(1, 0, sums.new_zeros({1})).view_as(values);
}

/// Returns whether there was any gradient to follow.
bool step(Trial& trial, const std::vector<Handle>& handles, const Slope& slope,
          std::optional<double> share) {
  double length = 0;
  for (const Handle& handle : handles) {
    if (handle.in(slope).defined()) length += handle.in(slope).square().sum().item<double>();
  }
  if (length == 0) return false;
  for (const Handle& handle : handles) {
    const at::Tensor& gradient = handle.in(slope);
    if (!gradient.defined()) continue;
    const at::Tensor move =
        (share ? gradient.sign().mul(*share * handle.span.high - *share * handle.span.low)
               : gradient.mul(slope.objective / length))
            .nan_to_num(0);
    handle.set(
        trial,
        handle.in(trial).to(at::kDouble).sub(handle.discrete ? rounded_together(move) : move));
  }
  return true;
}

bool redraw(Trial& trial, const std::vector<Handle>& handles, const at::Generator& generator) {
  bool any = false;
  for (const Handle& handle : handles) {
    if (!handle.discrete) continue;
    const auto noise = [&] { return at::rand(handle.original.sizes(), generator, at::kDouble); };
    const at::Tensor drawn =
        noise().mul(handle.span.high - handle.span.low + 1).floor().add(handle.span.low);
    const at::Tensor chosen = noise().lt(kShareRedrawn);
    (trial.inputs[handle.index]) =
        drawn.to(handle.original.scalar_type()).where(chosen, handle.in(trial));
    any = true;
  }
  return any;
}

}  // namespace

Trial descend(const Aim& aim, const Levers& levers, const Model& model, const Trial& start,
              const SlopeRunner& run) {
  const std::vector<Handle> handles = handles_of(levers, model, start);
  const at::Generator generator = at::detail::createCPUGenerator(0);
  // Along a direction all elements are pushed, since a fault may need a whole row of them.
  const bool all_elements = aim.outward != 0;
  Trial best = start;
  std::optional<Slope> slope = handles.empty() ? std::nullopt : run(best, all_elements);
  bool solving = aim.outward == 0;
  double share = 1;
  for (int steps = 0; slope && steps < kMostSteps; ++steps) {
    Trial trial = best;
    const bool has_slope =
        step(trial, handles, *slope, solving ? std::nullopt : std::optional(share));
    const bool stalled = !has_slope || share < 0.2;
    if (!(stalled && redraw(trial, handles, generator)) && !has_slope) break;
    trial.description = describe(handles, trial);
    std::optional<Slope> next = run(trial, all_elements);
    if (!next) return trial;

    // Newton steps are for as long as they converge fast, which they do not on an exponential.
    const bool improved = next->objective < slope->objective;
    if (solving) {
      solving = next->objective < slope->objective / 3.5;
    } else if (!improved) {
      share /= 4;
      solving = aim.outward == 0;
    }
    if (improved) {
      best = std::move(trial);
      slope = std::move(next);
    }
  }
  return best;
}

}  // namespace torchvet

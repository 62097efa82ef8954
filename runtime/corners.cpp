#include "runtime/corners.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/where.h>
#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/STLExtras.h>

#include <deque>

#include "bridge/values.h"
#include "ir/text.h"
#include "passes/dataflow.h"
#include "passes/settings.h"

namespace torchvet {
namespace {

constexpr size_t kMostMoved = 3;
constexpr uint64_t kRandomCorners = 6;

enum class Corner : uint8_t { Zero, High, Low, RandomEnds, EqualRows, Noise };

/// The span to draw from. A point apart from it, such as `ignore_index`, is left out.
Interval span_of(const Input& input) {
  const Range& range = input.range;
  const bool point_apart =
      range.negative.low == range.negative.high && range.negative.high < -1 && range.high() >= 0;
  return {point_apart ? (range.zero ? 0 : range.positive.low) : range.low(), range.high()};
}

at::Tensor at_corner(Corner corner, const at::Tensor& like, Interval span, bool whole,
                     uint64_t seed) {
  const at::Tensor noise =
      at::rand(like.sizes(), at::detail::createCPUGenerator(seed), at::kDouble);
  at::Tensor values;
  switch (corner) {
    case Corner::Zero:
      values = noise.fill_(std::clamp(0.0, span.low, span.high));
      break;
    case Corner::High:
    case Corner::Low:
      values = noise.fill_(corner == Corner::High ? span.high : span.low);
      break;
    case Corner::RandomEnds:
      values = noise.clone().fill_(span.low).masked_fill_(noise.lt(0.5), span.high);
      break;
    case Corner::EqualRows:
      return like.dim() == 0 || like.numel() == 0
                 ? like
                 : like.narrow(0, 0, 1).expand_as(like).contiguous();
    case Corner::Noise:
      values = noise.mul(span.high).add(noise.neg().add(1).mul(span.low));
      break;
  }
  return (whole ? values.round() : values).to(like.scalar_type());
}

std::string describe(Corner corner, Interval span) {
  switch (corner) {
    case Corner::Zero:
      return "all " + short_number(std::clamp(0.0, span.low, span.high));
    case Corner::High:
    case Corner::Low:
      return "all " + short_number(corner == Corner::High ? span.high : span.low);
    case Corner::RandomEnds:
      return format("a mix of {0} and {1}", short_number(span.low), short_number(span.high));
    case Corner::EqualRows:
      return "the same in every row";
    case Corner::Noise:
      break;
  }
  return format("noise in [{0}, {1}]", short_number(span.low), short_number(span.high));
}

void note(Trial& trial, const std::string& name, const std::string& state) {
  trial.description += format("{0}`{1}` {2}", trial.description.empty() ? "" : ", ", name, state);
}

void move_input(Trial& trial, const Model& model, size_t index, Corner corner) {
  const Input& input = model.graph.inputs[index];
  const bool whole =
      is_integral(input.value->type.dtype) || input.range == Range::finite(DType::Bool);
  trial.inputs[index] =
      at_corner(corner, trial.inputs[index], span_of(input), whole, trial.seed * 1000 + index);
  note(trial, input.name, describe(corner, span_of(input)));
}

void move_parameter(Trial& trial, const Model& model, size_t index, Corner corner) {
  const Interval reach{-kParameterReach, kParameterReach};
  trial.parameters[index] =
      at_corner(corner, model.tensors[index].detach(), reach, false, ~(trial.seed * 1000 + index));
  note(trial, model.graph.tensors[index].names[0], describe(corner, reach));
}

}  // namespace

Trial example_trial(const Model& model) {
  Trial trial{.inputs = model.example};
  for (size_t i = 0; i < trial.inputs.size(); ++i) {
    const Input& input = model.graph.inputs[i];
    at::Tensor& tensor = trial.inputs[i];
    if (!has_data(tensor)) {
      // Without a range, 0 is the only integer that is sure to be a valid index.
      const bool unsure = is_integral(input.value->type.dtype) && !input.declared;
      const bool is_mask = input.value->type.dtype == DType::Bool;
      move_input(trial, model, i, unsure && !is_mask ? Corner::Zero : Corner::Noise);
    } else if (input.declared && !tensor.is_complex()) {
      const at::Tensor values = tensor.to(at::kDouble);
      const at::Tensor kept = values.nan_to_num().clamp(input.range.low(), input.range.high());
      if (kept.equal(values)) continue;
      tensor = kept.to(tensor.scalar_type());
      note(trial, input.name, "clamped to its range");
    }
  }
  return trial;
}

Trial noise_trial(const Model& model, const Trial& example, uint64_t seed) {
  Trial trial{.inputs = example.inputs, .seed = seed};
  for (size_t i = 0; i < trial.inputs.size(); ++i) move_input(trial, model, i, Corner::Noise);
  return trial;
}

Levers levers_of(llvm::ArrayRef<const Value*> values, const Graph& graph, bool weights_move) {
  std::vector<llvm::SmallVector<const Value*, 2>> sources(graph.value_count());
  for (const Edge& edge : edges_of(graph)) sources[edge.to->id].push_back(edge.from);
  llvm::DenseMap<const Value*, size_t> trainable;
  for (size_t i = 0; weights_move && i < graph.tensors.size(); ++i) {
    if (graph.tensors[i].is_trainable() && graph.tensors[i].storage.layout == "strided")
      trainable[graph.tensors[i].value] = i;
  }

  Levers levers;
  llvm::DenseSet<const Value*> seen;
  for (std::deque<const Value*> pending(values.begin(), values.end()); !pending.empty();
       pending.pop_front()) {
    const Value* value = pending.front();
    if (!seen.insert(value).second) continue;
    llvm::append_range(pending, sources[value->id]);
    if (trainable.count(value) != 0 && levers.parameters.size() < kMostMoved)
      levers.parameters.push_back(trainable[value]);
  }
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    if (seen.contains(graph.inputs[i].value)) levers.inputs.push_back(i);
  }
  return levers;
}

std::vector<LazyTrial> corner_trials(const Model& model, const Trial& example,
                                     const Levers& levers) {
  std::vector<LazyTrial> trials;
  const auto add = [&](const std::function<void(Trial&)>& change) {
    trials.emplace_back([&example, change, seed = trials.size() + 1] {
      Trial trial{.inputs = example.inputs, .seed = seed};
      change(trial);
      return trial;
    });
  };
  const auto add_corner = [&](const std::vector<size_t>& inputs, Corner at,
                              std::optional<Corner> weights = {}) {
    if (inputs.empty() && !weights) return;
    add([=, &model](Trial& trial) {
      for (const size_t index : inputs) move_input(trial, model, index, at);
      for (size_t i = 0; weights && i < levers.parameters.size(); ++i)
        move_parameter(trial, model, levers.parameters[i], *weights);
    });
  };

  using enum Corner;
  for (const Corner corner : {Zero, RandomEnds, High, Low, EqualRows})
    add_corner(levers.inputs, corner);
  for (size_t i = 1; i < levers.inputs.size(); ++i) {
    const size_t first = levers.inputs[0];
    const size_t other = levers.inputs[i];
    const Input& source = model.graph.inputs[first];
    const Input& copy = model.graph.inputs[other];
    if (source.value->type != copy.value->type || !copy.range.includes(source.range)) continue;
    add([=, &source, &copy](Trial& trial) {
      trial.inputs[other] = trial.inputs[first];
      note(trial, copy.name, "equal to `" + source.name + "`");
    });
  }
  for (uint64_t i = 0; i < kRandomCorners; ++i)
    add_corner(levers.inputs, i % 3 == 2 ? Noise : RandomEnds);
  for (size_t i = 0; levers.inputs.size() > 1 && i < std::min<size_t>(levers.inputs.size(), 3);
       ++i) {
    for (const Corner corner : {Zero, High, Low}) add_corner({levers.inputs[i]}, corner);
  }
  if (levers.parameters.empty()) return trials;
  for (const Corner weights : {RandomEnds, Low, High}) {
    add_corner({}, Zero, weights);
    add_corner(levers.inputs, RandomEnds, weights);
  }
  // A whole vector of zeros is not something that training comes to, but one number is.
  if (model.tensors[levers.parameters[0]].numel() == 1) {
    add([&model, index = levers.parameters[0]](Trial& trial) {
      move_parameter(trial, model, index, Zero);
    });
  }
  return trials;
}

}  // namespace torchvet

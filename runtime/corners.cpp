#include "runtime/corners.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/real.h>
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
/// The square of the first underflows in float32, and the reciprocal of the second overflows.
constexpr double kSmall = 1e-20;
constexpr double kTiny = 1e-39;

enum class Corner : uint8_t {
  Zero,
  Small,
  Tiny,
  High,
  Low,
  FirstRowHigh,
  FirstRowLow,
  RandomEnds,
  EqualRows,
  Noise
};

/// The one number that a corner puts into a tensor or its first row, if it is that kind.
std::optional<double> level_of(Corner corner, Interval span) {
  switch (corner) {
    case Corner::Zero:
      return std::clamp(0.0, span.low, span.high);
    case Corner::Small:
    case Corner::Tiny:
      return std::clamp(corner == Corner::Small ? kSmall : kTiny, span.low, span.high);
    case Corner::High:
    case Corner::FirstRowHigh:
      return span.high;
    case Corner::Low:
    case Corner::FirstRowLow:
      return span.low;
    default:
      return std::nullopt;
  }
}

bool is_first_row(Corner corner, const at::Tensor& like) {
  return (corner == Corner::FirstRowHigh || corner == Corner::FirstRowLow) && like.dim() > 1 &&
         like.numel() > 0;
}

at::Tensor at_corner(Corner corner, const at::Tensor& like, Interval span, bool whole,
                     uint64_t seed) {
  if (corner == Corner::EqualRows) {
    return like.dim() == 0 || like.numel() == 0 ? like
                                                : like.narrow(0, 0, 1).expand_as(like).contiguous();
  }
  at::Tensor values = at::rand(like.sizes(), at::detail::createCPUGenerator(seed), at::kDouble);
  if (const auto level = level_of(corner, span)) {
    if (is_first_row(corner, like)) values.copy_(like);
    (is_first_row(corner, like) ? values[0] : values).fill_(*level);
  } else if (corner == Corner::RandomEnds) {
    values = values.clone().fill_(span.low).masked_fill_(values.lt(0.5), span.high);
  } else {
    values = values.mul(span.high).add(values.neg().add(1).mul(span.low));
  }
  return (whole ? values.round() : values).to(like.scalar_type());
}

void note(Trial& trial, const std::string& change) {
  trial.description += (trial.description.empty() ? "" : ", ") + change;
}

void note(Trial& trial, const std::string& name, const at::Tensor& moved, Corner corner,
          Interval span) {
  const std::string low = short_number(span.low);
  const std::string high = short_number(span.high);
  if (level_of(corner, span) && moved.numel() > 0) {
    note(trial,
         format("{0}`{1}` all {2}", is_first_row(corner, moved) ? "row 0 of " : "", name,
                short_number(at::real(moved.flatten()[0].to(at::kComplexDouble)).item<double>())));
  } else if (corner == Corner::EqualRows) {
    note(trial, format("`{0}` the same in every row", name));
  } else {
    note(trial, format(corner == Corner::Noise ? "`{0}` noise in [{1}, {2}]"
                                               : "`{0}` a mix of {1} and {2}",
                       name, low, high));
  }
}

void move_input(Trial& trial, const Model& model, size_t index, Corner corner) {
  const Input& input = model.graph.inputs[index];
  at::Tensor& tensor = trial.inputs[index];
  tensor = at_corner(corner, tensor, span_of(input), is_discrete(input), trial.seed * 1000 + index);
  // The noise that stood in for a missing example is gone if the corner replaces all of it.
  Trial noise;
  note(noise, input.name, tensor, Corner::Noise, span_of(input));
  const size_t at = trial.description.find(noise.description);
  if (at != std::string::npos && corner != Corner::EqualRows && !is_first_row(corner, tensor))
    trial.description.erase(at == 0 ? 0 : at - 2, noise.description.size() + 2);
  note(trial, input.name, tensor, corner, span_of(input));
}

void move_parameter(Trial& trial, const Model& model, size_t index, Corner corner) {
  const Interval reach{-kParameterReach, kParameterReach};
  at::Tensor& tensor = trial.parameters[index];
  tensor =
      at_corner(corner, model.tensors[index].detach(), reach, false, ~(trial.seed * 1000 + index));
  note(trial, model.graph.tensors[index].names[0], tensor, corner, reach);
}

/// Builds a list of trials. Each has a seed of its own, counted from `first_seed`.
class TrialList {
 public:
  TrialList(const Model& model, const Trial& start, uint64_t first_seed)
      : model_(model), start_(start), first_seed_(first_seed) {}

  void add(const std::function<void(Trial&)>& change) {
    trials.emplace_back([&start = start_, change, seed = first_seed_ + trials.size()] {
      Trial trial = start;
      trial.seed = seed;
      change(trial);
      return trial;
    });
  }

  void add(const std::vector<size_t>& inputs, Corner at, const std::vector<size_t>& parameters = {},
           Corner weights = Corner::Zero) {
    if (inputs.empty() && parameters.empty()) return;
    add([=, &model = model_](Trial& trial) {
      for (const size_t index : inputs) move_input(trial, model, index, at);
      for (const size_t index : parameters) move_parameter(trial, model, index, weights);
    });
  }

  void add_equal_arguments(const std::vector<size_t>& inputs) {
    for (size_t i = 1; i < inputs.size(); ++i) {
      const Input& source = model_.graph.inputs[inputs[0]];
      const Input& copy = model_.graph.inputs[inputs[i]];
      if (source.value->type != copy.value->type || !copy.range.includes(source.range)) continue;
      add([from = inputs[0], to = inputs[i], &source, &copy](Trial& trial) {
        trial.inputs[to] = trial.inputs[from];
        note(trial, format("`{0}` equal to `{1}`", copy.name, source.name));
      });
    }
  }

  std::vector<LazyTrial> trials;

 private:
  const Model& model_;
  const Trial& start_;
  uint64_t first_seed_;
};

}  // namespace

Interval span_of(const Input& input) {
  const Range& range = input.range;
  const bool point_apart =
      range.negative.low == range.negative.high && range.negative.high < -1 && range.high() >= 0;
  return {point_apart ? (range.zero ? 0 : range.positive.low) : range.low(), range.high()};
}

bool is_discrete(const Input& input) {
  return is_integral(input.value->type.dtype) || input.range == Range::finite(DType::Bool);
}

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
      note(trial, format("`{0}` clamped to its range", input.name));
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

  Levers levers{.behind = std::vector<bool>(graph.node_count())};
  llvm::DenseSet<const Value*> seen;
  for (std::deque<const Value*> pending(values.begin(), values.end()); !pending.empty();
       pending.pop_front()) {
    const Value* value = pending.front();
    if (!seen.insert(value).second) continue;
    llvm::append_range(pending, sources[value->id]);
    if (value->producer != nullptr) levers.behind[value->producer->id] = true;
    if (trainable.count(value) != 0 && levers.parameters.size() < kMostMoved)
      levers.parameters.push_back(trainable[value]);
  }
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    (seen.contains(graph.inputs[i].value) ? levers.inputs : levers.later_inputs).push_back(i);
  }
  return levers;
}

std::vector<LazyTrial> Corners::likely(const Hazard* hazard) const {
  using enum Corner;
  TrialList list(model_, start_, 1);
  const std::vector<size_t>& inputs = levers_.inputs;
  const bool at_pole = hazard != nullptr && hazard->kind != Hazard::Kind::Overflow;
  if (at_pole && hazard->kind != Hazard::Kind::Domain) {
    for (const size_t index : inputs) {
      if (model_.graph.inputs[index].range != Range::finite(DType::Bool)) continue;
      for (const Corner corner : {FirstRowHigh, FirstRowLow}) list.add({index}, corner);
    }
  }
  if (at_pole) list.add(inputs, Zero);
  list.add(inputs, RandomEnds);
  if (at_pole) list.add_equal_arguments(inputs);
  return std::move(list.trials);
}

std::vector<LazyTrial> Corners::others() const {
  using enum Corner;
  TrialList list(model_, start_, 100);
  const std::vector<size_t>& inputs = levers_.inputs;
  for (const Corner corner : {High, Low, Small, Tiny, EqualRows, Zero}) list.add(inputs, corner);
  for (const Corner corner : {RandomEnds, RandomEnds, Noise, RandomEnds, RandomEnds, Noise})
    list.add(inputs, corner);
  std::vector<size_t> all = inputs;
  llvm::append_range(all, levers_.later_inputs);
  for (const Corner corner : {Zero, RandomEnds, High, Low})
    list.add(levers_.later_inputs.empty() ? std::vector<size_t>() : all, corner);
  for (size_t i = 0; inputs.size() > 1 && i < std::min<size_t>(inputs.size(), 3); ++i) {
    for (const Corner corner : {Zero, High, Low}) list.add({inputs[i]}, corner);
  }
  return std::move(list.trials);
}

std::vector<LazyTrial> Corners::discrete() const {
  TrialList list(model_, start_, 200);
  for (const size_t index : llvm::concat<const size_t>(levers_.inputs, levers_.later_inputs)) {
    if (!is_discrete(model_.graph.inputs[index])) continue;
    for (const Corner corner : {Corner::High, Corner::Low}) list.add({index}, corner);
  }
  return std::move(list.trials);
}

std::vector<LazyTrial> Corners::with_parameters() const {
  using enum Corner;
  TrialList list(model_, start_, 300);
  if (levers_.parameters.empty()) return {};
  for (const Corner weights : {RandomEnds, Low, High}) {
    list.add({}, Zero, levers_.parameters, weights);
    if (!levers_.inputs.empty()) list.add(levers_.inputs, RandomEnds, levers_.parameters, weights);
  }
  // A whole vector of zeros is not something that training comes to, but one number is.
  if (model_.tensors[levers_.parameters[0]].numel() == 1)
    list.add({}, Zero, {levers_.parameters[0]}, Zero);
  return std::move(list.trials);
}

}  // namespace torchvet

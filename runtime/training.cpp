#include "runtime/training.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/randn.h>
#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <ranges>

#include "passes/untrained.h"
#include "runtime/corners.h"

namespace torchvet {
namespace {

using Received = TrainingEvidence::Received;

constexpr size_t kDescentSteps = 4;
constexpr size_t kMostSteps = 10;
constexpr double kStepSize = 0.01;
constexpr double kJumpSize = 0.1;
/// A gradient this much smaller than the step's largest may be rounding alone.
constexpr double kNoise = 1e-5;

void record(const Run& run, TrainingEvidence& evidence) {
  std::vector<double> sizes;
  sizes.reserve(run.gradients_seen.size());
  for (const Summary& seen : run.gradients_seen)
    sizes.push_back(seen.is_finite() ? seen.range().magnitude() : kInf);
  double largest = 0;
  for (const double size : sizes) largest = std::max(largest, size == kInf ? 0 : size);
  for (size_t i = 0; i < sizes.size(); ++i) {
    Received now = sizes[i] > kNoise * largest ? Received::Gradient : Received::Noise;
    if (sizes[i] == 0) now = run.gradients[i].defined() ? Received::Zeros : Received::Nothing;
    Received& most = evidence.received[i];
    evidence.paths_differed |=
        evidence.steps > 0 && (now == Received::Nothing) != (most == Received::Nothing);
    most = std::max(most, now);
  }
  ++evidence.steps;
}

/// One step settles a parameter that got a gradient, or that the whole graph gives none.
bool any_in_doubt(const TrainingEvidence& evidence, PassManager& passes) {
  const Graph& graph = passes.graph();
  for (const auto& [tensor, received] : std::views::zip(graph.tensors, evidence.received)) {
    const Reach reach = passes.training().reach(*tensor.value);
    if (!is_meant_to_train(tensor, passes.settings()) ||
        received >= (reach == Reach::Zero ? Received::Gradient : Received::Noise)) {
      continue;
    }
    const bool cancelled =
        std::ranges::contains(passes.cancelled_biases(), &tensor, &CancelledBias::tensor);
    if (!cancelled && (reach >= Reach::Zero || graph.is_one_path)) return true;
  }
  return false;
}

/// Descends by the gradient's sign at first, and then jumps, as far as long training might go.
void move_parameters(Trial& trial, const Run& last, const TrainingEvidence& evidence,
                     const Model& model, PassManager& passes) {
  const at::Generator generator = at::detail::createCPUGenerator(trial.seed);
  for (size_t i = 0; i < last.gradients.size(); ++i) {
    const ModuleTensor& tensor = model.graph.tensors[i];
    const at::Tensor& gradient = last.gradients[i];
    if (!tensor.is_trainable() || evidence.received[i] < Received::Noise || !gradient.defined() ||
        gradient.layout() != at::kStrided ||
        passes.training().reach(*tensor.value) == Reach::Zero) {
      continue;
    }
    const at::Tensor from =
        trial.parameters.contains(i) ? trial.parameters[i] : model.tensors[i].detach();
    trial.parameters[i] =
        evidence.steps < kDescentSteps
            ? from.sub(gradient.cpu().nan_to_num().sgn(), kStepSize)
            : from.add(at::randn(from.sizes(), generator, from.options()), kJumpSize);
  }
}

}  // namespace

std::optional<TrainingEvidence> observe_training(const Model& model, PassManager& passes,
                                                 Executor& executor, const Trial& example,
                                                 const Run& first,
                                                 std::chrono::steady_clock::time_point deadline) {
  const auto is_meta = [](const at::Tensor& tensor) {
    return tensor.defined() && tensor.is_meta();
  };
  if (first.failure || llvm::any_of(first.gradients, is_meta)) return std::nullopt;
  TrainingEvidence evidence{.received = std::vector(first.gradients.size(), Received::Nothing)};
  record(first, evidence);
  Trial trial = example;
  Run last = first;
  for (trial.seed = 1; trial.seed < kMostSteps && any_in_doubt(evidence, passes); ++trial.seed) {
    if (std::chrono::steady_clock::now() > deadline) return std::nullopt;
    move_parameters(trial, last, evidence, model, passes);
    const bool on_noise = trial.seed >= kDescentSteps && trial.seed % 3 != 0;
    trial.inputs = on_noise ? noise_trial(model, example, trial.seed).inputs : example.inputs;
    // Noise need not be a valid input, and such a run shows nothing.
    Run run = executor.run(trial);
    if (run.failure) continue;
    record(run, evidence);
    last = std::move(run);
  }
  if (evidence.steps < kDescentSteps && any_in_doubt(evidence, passes)) return std::nullopt;
  return evidence;
}

}  // namespace torchvet

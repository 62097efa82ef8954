#pragma once

#include <optional>
#include <vector>

#include "passes/cancelled_biases.h"
#include "passes/constants.h"
#include "passes/gradient_flow.h"
#include "passes/placement.h"
#include "passes/range/causes.h"
#include "passes/settings.h"
#include "passes/training_evidence.h"

namespace torchvet {

/// Runs each analysis of one graph when it is first asked for, after those that it needs, and keeps
/// the result. The graph must have explicit writes and must not change meanwhile.
class PassManager {
 public:
  /// `oracle` may be null for textual IR.
  PassManager(const Graph& graph, Settings settings, TensorOracle* oracle)
      : graph_(graph), settings_(std::move(settings)), oracle_(oracle) {}

  const Graph& graph() const { return graph_; }
  const Settings& settings() const { return settings_; }

  const Constants& constants();
  const GradientFlow& gradients();
  /// As `gradients()`, but also stopped by derivatives that stay 0 from the saved values on.
  const GradientFlow& training();
  const std::vector<CancelledBias>& cancelled_biases();
  const std::vector<Meeting>& meetings();
  const RangeAnalysis& ranges();
  /// As `ranges()`, had the weights to stay as they were saved.
  const RangeAnalysis& ranges_as_saved();
  const std::vector<Fault>& faults();
  const std::vector<Cause>& causes();

  /// The first node that reads the value, or null.
  const Node* first_use(const Value& value);

  /// What real backward steps showed, for the `gradient/` rules. Absent if none were run.
  std::optional<TrainingEvidence> evidence;

 private:
  const Graph& graph_;
  Settings settings_;
  TensorOracle* oracle_;
  std::optional<Constants> constants_;
  std::optional<GradientFlow> gradients_;
  std::optional<GradientFlow> training_;
  std::optional<std::vector<CancelledBias>> cancelled_biases_;
  std::optional<std::vector<Meeting>> meetings_;
  std::optional<RangeAnalysis> ranges_;
  std::optional<RangeAnalysis> ranges_as_saved_;
  std::optional<std::vector<Fault>> faults_;
  std::optional<std::vector<Cause>> causes_;
  std::vector<const Node*> first_uses_;
};

}  // namespace torchvet

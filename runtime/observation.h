#pragma once

#include <optional>
#include <string>
#include <vector>

#include "passes/instrument.h"
#include "passes/rule.h"
#include "runtime/executor.h"

namespace torchvet {

/// What a run shows of a suspicion.
struct Evidence {
  std::string effect;          ///< Such as "an output is NaN".
  const Node* node = nullptr;  ///< Where it was born.
};

/// Reads the probes of one run: what went wrong, and where it began.
class Observation {
 public:
  Observation(const Run& run, const Instrumented& probes, PassManager& passes);

  /// Whether an output, stored state or a gradient is not finite, masks aside.
  bool is_spoiled() const { return !result_damage_.empty() || !gradient_damage_.empty(); }

  std::optional<Evidence> evidence_for(const Suspicion& suspicion) const;

  /// Adds a note with the shapes of the node's operands, and the ranges that they had.
  void describe_operands(const Node& node, std::vector<std::string>& notes) const;

  /// Where the damage began, as a fault that the analysis did not foresee. Needs all probes.
  std::optional<Fault> origin() const;
  const std::string& damage() const {
    return result_damage_.empty() ? gradient_damage_ : result_damage_;
  }

 private:
  Slot at(std::optional<size_t> slot) const { return slot ? run_.slots[*slot] : Slot{}; }
  Slot of(const Value& value) const { return at(probes_.value_slot(value)); }
  /// The non-finite values that the node gave before its operands had any.
  Range born_in_forward(const Node& node) const;
  bool is_born_in_backward(const Node& node) const;
  bool spoils_result(const Node& node) const;
  std::optional<std::string> evidence_for(const Fault& fault) const;

  const Run& run_;
  const Instrumented& probes_;
  PassManager& passes_;
  std::string result_damage_;
  std::string gradient_damage_;
  std::vector<bool> spoiling_;  ///< The values that were not finite on a path to that damage.
};

}  // namespace torchvet

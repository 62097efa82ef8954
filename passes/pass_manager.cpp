#include "passes/pass_manager.h"

#include "passes/zero_derivatives.h"

namespace torchvet {

const Constants& PassManager::constants() {
  return constants_ ? *constants_ : constants_.emplace(graph_, oracle_);
}

const GradientFlow& PassManager::gradients() {
  return gradients_ ? *gradients_ : gradients_.emplace(graph_);
}

const GradientFlow& PassManager::training() {
  return training_ ? *training_
                   : training_.emplace(
                         flow_during_training(graph_, constants(), gradients(), ranges_as_saved()));
}

const std::vector<CancelledBias>& PassManager::cancelled_biases() {
  return cancelled_biases_ ? *cancelled_biases_
                           : cancelled_biases_.emplace(find_cancelled_biases(graph_));
}

const std::vector<Meeting>& PassManager::meetings() {
  return meetings_ ? *meetings_ : meetings_.emplace(find_meetings(graph_));
}

const RangeAnalysis& PassManager::ranges() {
  return ranges_ ? *ranges_
                 : ranges_.emplace(graph_, constants(), gradients(), settings_.weights_move);
}

const RangeAnalysis& PassManager::ranges_as_saved() {
  if (!settings_.weights_move) return ranges();
  return ranges_as_saved_ ? *ranges_as_saved_
                          : ranges_as_saved_.emplace(graph_, constants(), gradients(), false);
}

const std::vector<Fault>& PassManager::faults() {
  return faults_ ? *faults_ : faults_.emplace(find_faults(graph_, ranges(), gradients()));
}

const std::vector<Cause>& PassManager::causes() {
  return causes_ ? *causes_ : causes_.emplace(find_causes(*this));
}

const Node* PassManager::first_use(const Value& value) {
  if (first_uses_.empty()) {
    first_uses_.resize(graph_.value_count());
    walk(graph_.body, [&](const Node& node) {
      node.for_each_input([&](const Value& input) {
        if (first_uses_[input.id] == nullptr) first_uses_[input.id] = &node;
      });
    });
  }
  return first_uses_[value.id];
}

}  // namespace torchvet

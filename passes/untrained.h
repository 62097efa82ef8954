#pragma once

#include "passes/pass_manager.h"

namespace torchvet {

/// Whether a tensor trains, from the analyses and from any backward steps that were run.
struct Judgement {
  enum class Doubt : uint8_t {
    None,
    CustomBackwardLost,  ///< An export shows a straight-through estimator as its forward alone.
    OnlySteps,           ///< The graph does not explain what the steps show.
    OtherPath,           ///< Another run of the Python code may use it.
    LikelyOtherPath,     ///< And that code picks its neighbours, or its results, by data.
  };

  Reach reach;
  const Node* node = nullptr;  ///< Where the gradient ends; may be null for an unused tensor.
  Doubt doubt = Doubt::None;
};

Judgement judge(const ModuleTensor& tensor, PassManager& passes);

/// Backward steps settle a parameter that they read. One that they never met may wait for other
/// data.
inline bool is_settled(Judgement::Doubt doubt, bool is_read_by_steps) {
  using Doubt = Judgement::Doubt;
  return doubt == Doubt::None || (doubt == Doubt::OtherPath && is_read_by_steps);
}

/// Whether it is a parameter that the user expects to train, and that the graph can speak for.
bool is_meant_to_train(const ModuleTensor& tensor, const Settings& settings);

}  // namespace torchvet

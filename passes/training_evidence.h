#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace torchvet {

/// What some real backward steps gave each module tensor.
struct TrainingEvidence {
  /// From least to most.
  enum class Received : uint8_t {
    Nothing,
    Zeros,
    Noise,  ///< So much smaller than the other gradients that it may be rounding alone.
    Gradient,
  };

  std::vector<Received> received;  ///< The most of any step, for `graph.tensors`.
  size_t steps = 0;
  bool paths_differed = false;  ///< Not every step reached the same parameters.
};

}  // namespace torchvet

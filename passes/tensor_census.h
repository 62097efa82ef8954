#pragma once

#include <string>
#include <vector>

#include "ir/location.h"
#include "ir/type.h"

namespace torchvet {

class PassManager;

/// The tensors that a model holds: whether each trains, and where it lives. It outlives its graph.
struct TensorCensus {
  /// From worst to best, since a parameter that any batch trains does train.
  enum class Training : uint8_t {
    Never,      ///< It requires a gradient, and gets none or no optimizer step.
    Unknown,    ///< Another mode, or another path through the code, may train it.
    Frozen,     ///< A parameter that is switched off, or declared frozen and not reached.
    NoWeights,  ///< A buffer or an attribute.
    Trains,
  };

  struct Entry {
    std::vector<std::string> names;
    std::string kind;
    Type type;
    Training training;
    std::string device;  ///< Empty if the format does not say.
    bool moves;          ///< Whether `.to()` takes it along.
  };

  std::vector<Entry> tensors;
  Location first_line;  ///< Of the user's code.
};

/// After the backward steps, if there are any.
std::shared_ptr<const TensorCensus> take_census(PassManager& passes);

/// What two runs of one model show together.
std::shared_ptr<const TensorCensus> combine(const TensorCensus& first, const TensorCensus& second);

}  // namespace torchvet

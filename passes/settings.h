#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace torchvet {

/// How far from zero training may move a parameter, unless it is further out already.
inline constexpr double kParameterReach = 10;

/// A range that the output of the model, or of a submodule, must keep to.
struct OutputRange {
  std::string module_path;  ///< Empty for the model.
  Interval allowed;
};

/// What the user says about the model, beyond its inputs.
struct Settings {
  bool weights_move = true;
  std::vector<std::string> frozen;  ///< Globs over parameter names.
  std::vector<OutputRange> output_ranges;

  bool declares_frozen(const ModuleTensor& tensor) const;
};

}  // namespace torchvet

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/location.h"

namespace torchvet {

/// What a check in an instrumented archive does. Archives store these numbers, so none may change
/// its meaning.
namespace check_flags {

/// The value may hold these without harm.
inline constexpr int64_t kAllowsNaN = 1;
inline constexpr int64_t kAllowsMinusInf = 2;
inline constexpr int64_t kAllowsPlusInf = 4;
/// The first check of a call, which forgets what earlier calls noted.
inline constexpr int64_t kBegins = 8;
/// An input, an output or stored state, where a bad value raises. Elsewhere it is only noted, since
/// it may yet be discarded.
inline constexpr int64_t kRaises = 16;
/// Also raises if the value's operator gets finite gradients in backward and hands on others.
inline constexpr int64_t kBackward = 32;

}  // namespace check_flags

/// The site of the checks that end a call. Archives store this too.
inline constexpr const char* kOutputSite = "an output";

/// One check to be written into an archive.
struct Check {
  std::string site;   ///< Names the value in the error: "the result of log at model.py:18".
  int64_t flags = 0;  ///< Of `check_flags`.
  std::optional<double> low;
  std::optional<double> high;
};

/// The checks that an instrumented archive gets.
struct CheckPlan {
  std::vector<std::pair<std::string, Check>> inputs;  ///< By the input's name.
  std::map<Anchor, Check> results;
  Check outputs;
  Anchor entry;  ///< As in the graph.
};

}  // namespace torchvet

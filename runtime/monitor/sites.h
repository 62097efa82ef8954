#pragma once

#include <cstdint>

#include "ir/location.h"

namespace torchvet::monitor {

/// A line of the user's within one module.
using SiteId = uint32_t;
inline constexpr SiteId kNoSite = 0;

/// The part of PyTorch that stands between the user's line and the operator, where that matters.
enum class Caller : uint8_t { Other, BackwardStart, Engine, GradScaler, Compiled };

struct Site {
  SiteId id = kNoSite;
  Caller caller = Caller::Other;
};

/// The program's call stack. Both calls may wait for Python's lock, so hold no other.
class Sites {
 public:
  Sites() = default;
  Sites(const Sites&) = delete;
  Sites& operator=(const Sites&) = delete;
  virtual ~Sites() = default;

  /// Is called for most operators, so it formats nothing.
  virtual Site here() = 0;
  virtual Location locate(SiteId site) = 0;
};

/// Notes the line that made autograd's nodes [first, end) of a thread. The newest are kept.
void remember_forward_site(uint64_t thread, uint64_t first, uint64_t end, SiteId site);
SiteId forward_site(uint64_t thread, uint64_t node);

}  // namespace torchvet::monitor

#pragma once

#include <string>

#include "passes/finding.h"
#include "runtime/monitor/origins.h"

namespace torchvet::monitor {

/// A finding of a running program.
struct Incident {
  Finding finding;
  std::string op;  ///< Empty if no operator is to blame.
  uint64_t clock = 0;
  /// How close it is to the cause, to choose among the ranks of a job: lower is closer.
  int distance = 0;
};

/// For a trap: the birth, and the infinity that fed it.
Incident account_of_birth(const Origin& birth, Sites& sites);

/// For a watch. `damage` is a clause such as "the loss is NaN", which was seen at `site`.
/// `origin` may be null.
Incident account_of_damage(const std::string& damage, const Origin* origin, SiteId site,
                           Sites& sites);

/// One line, to add to another error's message.
std::string origin_in_brief(const Origin& origin, Sites& sites);

const RuleInfo* rule_named(std::string_view name);

/// "NaN" or "infinite".
const char* spell(const Summary& summary);

}  // namespace torchvet::monitor

#pragma once

#include "runtime/reruns.h"

namespace torchvet {

/// Looks for a witness of each suspicion: the example, then corners that suit it, then descent, and
/// only then moved parameters. It is seeded and counted in runs, so a report is the same every
/// time. What it cannot show becomes unconfirmed. If the model cannot be run or the search is cut
/// short, the open verdicts stay as they are. Returns what could not be done.
std::vector<std::string> search_witnesses(std::deque<Suspicion>& suspicions, const Model& model,
                                          PassManager& passes, const RerunOptions& options);

}  // namespace torchvet

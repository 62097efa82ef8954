#pragma once

#include "bridge/live_session.h"
#include "frontend/inputs.h"

namespace torchvet {

/// Runs the model once on its example and records that at the dispatcher. Throws ModelError,
/// unless the model lies on several devices: then the graph ends there, with a notice.
Model record(LiveModel& live, const InputOptions& options, Recording& recording);

/// As `record`, after moving the model and its inputs to a stand-in for an accelerator. In this
/// graph `device=x.device` differs from no device. If the model raises there, the graph ends at
/// that point and a notice says so.
Model record_on_stand_in(LiveModel& live);

/// A graph with the model's tensors and no nodes. Nothing is run.
Model tensors_of(const std::vector<HeldTensor>& held);

}  // namespace torchvet

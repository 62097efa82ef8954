#pragma once

#include "runtime/graph_executor.h"

namespace torchvet {

/// Where one archive is rerun. Its executors share this.
struct RerunPlace {
  c10::Device device;
  /// Why the reruns have moved to the CPU, if they have.
  std::string notice;
};

/// Reruns an archive on a device for as long as that can do it.
///
/// A run that fails there is repeated on the CPU, since a GPU reports a bad operand late and not by
/// its operator. The reruns then stay on the CPU if it does not fail in that way, or if the device
/// has stopped working.
std::unique_ptr<Executor> archive_executor(const Instrumented& instrumented, const Model& model,
                                           RerunPlace& place);

}  // namespace torchvet

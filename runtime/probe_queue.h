#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <vector>

#include "runtime/scan.h"

namespace torchvet {

class DeviceProbes;

/// Probes whose results are read later and together, so that no device waits for each one.
///
/// Not thread-safe, but several threads may use one under a lock.
class ProbeQueue {
 public:
  ProbeQueue();
  ProbeQueue(ProbeQueue&&) noexcept;
  ProbeQueue& operator=(ProbeQueue&&) noexcept;
  ~ProbeQueue();

  /// Probes the values as they are at this point of the tensor's current stream, and returns the
  /// index of their reading. Never waits, and does not keep the tensor alive. A tensor without
  /// numbers (undefined, empty, meta, fake) gets an empty reading.
  size_t push(const at::Tensor& tensor, Fingerprint fingerprint = Fingerprint::No);

  /// Returns the first of consecutive indices. Takes few launches on CUDA, and at most one parallel
  /// region on the CPU.
  size_t push(c10::ArrayRef<at::Tensor> tensors, Fingerprint fingerprint = Fingerprint::No);

  size_t size() const { return readings_.size(); }

  /// In the order of pushing. Waits once for each device, and empties the queue.
  std::vector<Reading> read();

  /// False while a stream that was probed on is being captured in a CUDA graph, when reading
  /// throws.
  bool can_read() const;

  /// For a queue whose probes were captured: reads what the replays since the last reading saw, and
  /// keeps the probes. Fingerprints hold only if there was one replay.
  std::vector<Reading> read_replay();

 private:
  DeviceProbes& probes_for(c10::Device device);

  std::vector<Reading> readings_;
  std::vector<std::pair<c10::Device, std::unique_ptr<DeviceProbes>>> devices_;
};

/// Whether `probe` would make a device wait. TORCHVET_PROBES=aten makes this true on the CPU too,
/// and has a queue probe with ATen's operators on every device. It is read once.
bool is_deferred(const at::Tensor& tensor);

/// Whether a probe of the tensor would go into a CUDA graph, and not run now.
bool is_capturing(const at::Tensor& tensor);

}  // namespace torchvet

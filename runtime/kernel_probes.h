#pragma once

#include <functional>
#include <mutex>

#include "cuda/gpu.h"
#include "runtime/device_probes.h"

namespace torchvet {

/// A device that runs the probe kernel. All its queues draw their slots from it, a page at a time,
/// so only the first step of a run allocates.
class KernelDevice {
 public:
  static constexpr size_t kSlotsPerPage = 4096;

  KernelDevice(c10::Device device, gpu::Gpu& gpu, std::function<gpu::Stream()> current_stream)
      : device_(device), gpu_(gpu), current_stream_(std::move(current_stream)) {}

  /// The device must outlive them.
  std::unique_ptr<DeviceProbes> probes();

 private:
  class Probes;

  Tally* take_page();
  void give_back(const std::vector<Tally*>& empty_pages);

  c10::Device device_;
  gpu::Gpu& gpu_;
  std::function<gpu::Stream()> current_stream_;
  std::mutex mutex_;
  std::vector<Tally*> free_pages_;
};

/// Whether the device's current stream is being captured in a CUDA graph. It asks the driver, and
/// so needs no libtorchvet_cuda.
bool stream_is_capturing(c10::Device device);

/// Opens libtorchvet_cuda on the first call for a CUDA device. Null for other devices, and, with a
/// warning, if the library is missing or cannot run there.
KernelDevice* kernel_device(c10::Device device);

}  // namespace torchvet

// What libtorchvet_cuda offers. It knows nothing of LibTorch and has its own copy of the CUDA
// runtime, whose version need not be torch's: streams and memory belong to the driver.
#pragma once

#include <cstddef>

#include "cuda/launch.h"

namespace torchvet::gpu {

using Stream = void*;

/// One device, which must be the current one in each call. Errors are thrown as std::runtime_error.
/// Any thread may call.
class Gpu {
 public:
  Gpu() = default;
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  virtual ~Gpu() = default;

  /// Empty slots, which are never freed. Does not disturb a capture.
  virtual Tally* allocate(size_t count) = 0;
  virtual void launch(const Launch& launch, Fingerprint fingerprint, Stream stream) = 0;
  virtual bool is_capturing(Stream stream) = 0;
  virtual void wait_for(Stream stream) = 0;
  virtual void wait_for_all_streams() = 0;
  /// Copies slots that no launch is using to the host, and empties them.
  virtual void take(Tally* slots, size_t count, Tally* taken) = 0;
};

}  // namespace torchvet::gpu

/// For the current device. Throws if the driver is too old, or the kernel cannot run there.
extern "C" __attribute__((visibility("default"))) torchvet::gpu::Gpu* torchvet_open_gpu();

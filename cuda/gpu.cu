#include <cub/block/block_reduce.cuh>
#include <stdexcept>
#include <string>

#include "cuda/gpu.h"

namespace torchvet::gpu {
namespace {

struct Merge {
  __device__ Tally operator()(Tally all, const Tally& other) const {
    all.merge(other);
    return all;
  }
};

__device__ unsigned long long* word(uint64_t& field) {
  return reinterpret_cast<unsigned long long*>(&field);
}

template <Fingerprint kFingerprint, typename AnyLaunch>
__global__ void __launch_bounds__(kThreads)
    torchvet_probe(const __grid_constant__ AnyLaunch launch) {
  using Reduce = cub::BlockReduce<Tally, kThreads>;
  __shared__ typename Reduce::TempStorage storage;
  const Job& job = job_of(launch, blockIdx.x);
  const Tally own = share_of<kFingerprint>(launch, job, blockIdx.x, threadIdx.x);
  const Tally block = Reduce(storage).Reduce(own, Merge());
  if (threadIdx.x != 0) return;
  // Tally::merge, a field at a time.
  atomicMax(word(job.slot->below), block.below);
  atomicMax(word(job.slot->above), block.above);
  if (kFingerprint == Fingerprint::Yes) atomicAdd(word(job.slot->fingerprint), block.fingerprint);
  atomicOr(word(job.slot->flags), block.flags);
}

void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  cudaGetLastError();  // Or the next launch would report it again.
  throw std::runtime_error(std::string("CUDA error: ") + cudaGetErrorString(error));
}

/// Allows this thread the calls that a capture, on any thread, would otherwise be ruined by.
class BesideCapture {
 public:
  BesideCapture() { check(cudaThreadExchangeStreamCaptureMode(&mode_)); }
  ~BesideCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

class Cuda final : public Gpu {
 public:
  Cuda() {
    const BesideCapture beside;
    // Loading a kernel can wait for the device, so none is left to be loaded by its first launch.
    cudaFuncAttributes unused;
    check(cudaFuncGetAttributes(&unused, torchvet_probe<Fingerprint::No, ShortLaunch>));
    check(cudaFuncGetAttributes(&unused, torchvet_probe<Fingerprint::Yes, ShortLaunch>));
    check(cudaFuncGetAttributes(&unused, torchvet_probe<Fingerprint::No, Launch>));
    check(cudaFuncGetAttributes(&unused, torchvet_probe<Fingerprint::Yes, Launch>));
    check(cudaStreamCreateWithFlags(&own_stream_, cudaStreamNonBlocking));
  }

  Tally* allocate(size_t count) override {
    const BesideCapture beside;
    Tally* slots = nullptr;
    check(cudaMalloc(&slots, count * sizeof(Tally)));
    empty(slots, count);
    return slots;
  }

  void launch(const Launch& launch, Fingerprint fingerprint, Stream stream) override {
    with_shortest(launch, [&](const auto& argument) {
      start(argument, fingerprint, static_cast<cudaStream_t>(stream));
    });
    check(cudaGetLastError());
  }

  bool is_capturing(Stream stream) override {
    if (stream == nullptr) return false;  // The default stream cannot be captured.
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    check(cudaStreamIsCapturing(static_cast<cudaStream_t>(stream), &status));
    return status != cudaStreamCaptureStatusNone;
  }

  void wait_for(Stream stream) override {
    const BesideCapture beside;
    check(cudaStreamSynchronize(static_cast<cudaStream_t>(stream)));
  }

  void wait_for_all_streams() override { check(cudaDeviceSynchronize()); }

  void take(Tally* slots, size_t count, Tally* taken) override {
    const BesideCapture beside;
    check(
        cudaMemcpyAsync(taken, slots, count * sizeof(Tally), cudaMemcpyDeviceToHost, own_stream_));
    empty(slots, count);
  }

 private:
  template <typename AnyLaunch>
  static void start(const AnyLaunch& launch, Fingerprint fingerprint, cudaStream_t stream) {
    if (fingerprint == Fingerprint::Yes) {
      torchvet_probe<Fingerprint::Yes><<<launch.block_count, kThreads, 0, stream>>>(launch);
    } else {
      torchvet_probe<Fingerprint::No><<<launch.block_count, kThreads, 0, stream>>>(launch);
    }
  }

  /// Is over when it returns, since the slots' next launch may be on any stream.
  void empty(Tally* slots, size_t count) {
    check(cudaMemsetAsync(slots, 0, count * sizeof(Tally), own_stream_));
    check(cudaStreamSynchronize(own_stream_));
  }

  cudaStream_t own_stream_ = nullptr;
};

}  // namespace
}  // namespace torchvet::gpu

torchvet::gpu::Gpu* torchvet_open_gpu() { return new torchvet::gpu::Cuda(); }

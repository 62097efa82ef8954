#include "runtime/kernel_probes.h"

#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/DeviceGuard.h>
#include <dlfcn.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/MathExtras.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "runtime/elements.h"

namespace torchvet {
namespace {

/// Blocks stay short until there are enough to fill a GPU several times over. Longer ones spend
/// less on merging.
constexpr int64_t kEnoughBlocks = 2048;
constexpr int64_t kMostTilesPerBlock = 8;

int64_t tiles_of(const gpu::Job& job) {
  return static_cast<int64_t>(llvm::divideCeil(job.pieces, gpu::kPiecesPerTile));
}

bool has_room(const gpu::Launch& launch, const Axes& axes) {
  return launch.job_count < gpu::Launch::kMostJobs &&
         launch.axis_count + axes.size() <= gpu::Launch::kMostAxes;
}

void add_job(gpu::Launch& launch, const DeviceProbes::Request& request, const Axes& axes,
             Tally* slot) {
  const void* data = request.tensor.const_data_ptr();
  const uint64_t element_size = request.tensor.element_size();
  // The bytes of a row's first piece that lie before it. They differ from row to row.
  const uint64_t skew = axes[0].stride != 1 ? 0
                        : axes.size() == 1  ? reinterpret_cast<uintptr_t>(data) % gpu::kPieceBytes
                                            : gpu::kPieceBytes - element_size;
  const auto per_row =
      static_cast<int64_t>(llvm::divideCeil(skew + axes[0].size * element_size, gpu::kPieceBytes));
  int64_t pieces = per_row;
  for (const Axis axis : llvm::drop_begin(axes)) pieces *= axis.size;
  launch.jobs[launch.job_count++] = {.data = data,
                                     .slot = slot,
                                     .pieces = pieces,
                                     .pieces_per_row = per_row,
                                     .first_axis = static_cast<uint8_t>(launch.axis_count),
                                     .axis_count = static_cast<uint8_t>(axes.size()),
                                     .element = request.element};
  for (const Axis axis : axes) launch.axes[launch.axis_count++] = axis;
}

void assign_blocks(gpu::Launch& launch) {
  const std::span jobs(launch.jobs, launch.job_count);
  int64_t tiles = 0;
  for (const gpu::Job& job : jobs) tiles += tiles_of(job);
  launch.tiles_per_block =
      static_cast<int>(std::clamp<int64_t>(tiles / kEnoughBlocks, 1, kMostTilesPerBlock));
  launch.block_count = 0;
  for (gpu::Job& job : jobs) {
    job.first_block = launch.block_count;
    launch.block_count += llvm::divideCeil(tiles_of(job), launch.tiles_per_block);
  }
}

template <typename Function>
Function* function_in(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_LAZY | RTLD_LOCAL);
  void* found = handle == nullptr ? nullptr : dlsym(handle, name);
  if (found == nullptr) throw std::runtime_error(dlerror());
  return reinterpret_cast<Function*>(found);
}

gpu::Stream current_stream(c10::Device device) {
  // Of LibTorch's stable C interface. c10::Stream has no native handle before torch 2.11.
  static auto* const kGetStream = function_in<int32_t(int32_t, void**)>(
      "libtorch_cuda.so", "aoti_torch_get_current_cuda_stream");
  gpu::Stream stream = nullptr;
  TORCH_CHECK(kGetStream(device.index(), &stream) == 0, device, " has no current stream");
  return stream;
}

KernelDevice* open_cuda(c10::Device device) {
  try {
    auto* open =
        function_in<decltype(torchvet_open_gpu)>("libtorchvet_cuda.so", "torchvet_open_gpu");
    current_stream(device);  // It throws here if it ever will.
    const c10::DeviceGuard guard(device);
    return new KernelDevice(device, *open(), [device] { return current_stream(device); });
  } catch (const std::exception& error) {
    TORCH_WARN("torchvet probes ", device,
               " through ATen, which is slower, since its kernel cannot "
               "be used (",
               error.what(),
               "). Install torchvet with an nvcc on the PATH that suits "
               "this GPU and its driver.");
    return nullptr;
  }
}

}  // namespace

class KernelDevice::Probes final : public DeviceProbes {
 public:
  explicit Probes(KernelDevice& device) : device_(device), gpu_(device.gpu_) {}

  /// Pages that cannot be emptied are not used again.
  ~Probes() override {
    try {
      if (!pending_.empty() && !captured_ && can_read()) take_all();
      if (is_empty_ && !captured_) device_.give_back(pages_);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the device has failed
    }
  }

  void push(std::span<const Request> requests, Fingerprint fingerprint) override {
    const c10::DeviceGuard guard(device_.device_);
    const gpu::Stream stream = device_.current_stream_();
    if (!std::ranges::contains(streams_, stream)) streams_.push_back(stream);
    captured_ = captured_ || gpu_.is_capturing(stream);
    is_empty_ = false;

    launch_.job_count = launch_.axis_count = 0;
    const auto start = [&] {
      assign_blocks(launch_);
      gpu_.launch(launch_, fingerprint, stream);
      launch_.job_count = launch_.axis_count = 0;
    };
    for (const Request& request : requests) {
      const Axes axes = axes_of(request.tensor, fingerprint);
      if (!has_room(launch_, axes)) start();
      const size_t slot = pending_.size();
      if (slot / kSlotsPerPage == pages_.size()) pages_.push_back(device_.take_page());
      add_job(launch_, request, axes, pages_[slot / kSlotsPerPage] + slot % kSlotsPerPage);
      pending_.push_back({request.element, request.reading});
    }
    if (launch_.job_count > 0) start();
  }

  bool can_read() const override {
    const c10::DeviceGuard guard(device_.device_);
    return llvm::none_of(streams_, [&](gpu::Stream stream) { return gpu_.is_capturing(stream); });
  }

  void read(std::span<Reading> readings) override {
    take_all();
    for (const auto& [pending, tally] : std::views::zip(pending_, taken_))
      readings[pending.reading] = reading_of(tally, pending.element);
  }

  void clear() override {
    // A graph may be replayed into its slots for as long as the process lives.
    if (captured_ || !is_empty_) pages_.clear();
    pending_.clear();
    streams_.clear();
    captured_ = false;
    is_empty_ = true;
  }

 private:
  void take_all() {
    if (pending_.empty()) return;
    const c10::DeviceGuard guard(device_.device_);
    if (captured_) {
      gpu_.wait_for_all_streams();  // A graph is replayed on any of them.
    } else {
      for (const gpu::Stream stream : streams_) gpu_.wait_for(stream);
    }
    taken_.resize(pending_.size());
    for (size_t first = 0; first < taken_.size(); first += kSlotsPerPage) {
      gpu_.take(pages_[first / kSlotsPerPage], std::min(kSlotsPerPage, taken_.size() - first),
                &taken_[first]);
    }
    is_empty_ = true;
  }

  KernelDevice& device_;
  gpu::Gpu& gpu_;
  std::vector<Tally*> pages_;
  std::vector<Pending> pending_;  ///< One for each slot in use.
  std::vector<gpu::Stream> streams_;
  std::vector<Tally> taken_;
  gpu::Launch launch_{};
  bool captured_ = false;
  bool is_empty_ = true;  ///< Whether the pages hold only zeros.
};

std::unique_ptr<DeviceProbes> KernelDevice::probes() { return std::make_unique<Probes>(*this); }

Tally* KernelDevice::take_page() {
  const std::scoped_lock lock(mutex_);
  if (free_pages_.empty()) return gpu_.allocate(kSlotsPerPage);
  Tally* page = free_pages_.back();
  free_pages_.pop_back();
  return page;
}

void KernelDevice::give_back(const std::vector<Tally*>& empty_pages) {
  const std::scoped_lock lock(mutex_);
  llvm::append_range(free_pages_, empty_pages);
}

bool stream_is_capturing(c10::Device device) {
  // ROCm's devices are called "cuda" too.
  if (!device.is_cuda() || at::detail::getCUDAHooks().hasROCM()) return false;
  static auto* const kIsCapturing =
      function_in<int(gpu::Stream, int*)>("libcuda.so.1", "cuStreamIsCapturing");
  const gpu::Stream stream = current_stream(device);
  int status = 0;
  return stream != nullptr && kIsCapturing(stream, &status) == 0 && status != 0;
}

KernelDevice* kernel_device(c10::Device device) {
  if (!device.is_cuda()) return nullptr;
  static std::mutex mutex;
  // Never destroyed, since a queue may be among the last things that a process lets go of.
  static auto& opened = *new std::map<c10::DeviceIndex, KernelDevice*>;
  const std::scoped_lock lock(mutex);
  const auto [entry, is_new] = opened.try_emplace(device.index());
  if (is_new) entry->second = open_cuda(device);
  return entry->second;
}

}  // namespace torchvet

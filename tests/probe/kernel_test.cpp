// The CUDA probe without a GPU: the kernel's threads run one after another on the CPU.

#include <ATen/ops/arange.h>
#include <ATen/ops/full.h>
#include <gtest/gtest.h>

#include <deque>
#include <map>

#include "runtime/elements.h"
#include "runtime/kernel_probes.h"
#include "runtime/probe.h"
#include "tests/probe/support.h"

namespace torchvet {
namespace {

/// Runs a launch only when its stream is waited for, or its graph replayed.
class SimulatedGpu final : public gpu::Gpu {
 public:
  Tally* allocate(size_t count) override { return pages.emplace_back(count).data(); }

  void launch(const gpu::Launch& launch, Fingerprint fingerprint, gpu::Stream stream) override {
    ++launches;
    gpu::with_shortest(launch, [&](const auto& argument) {
      (is_capturing(stream) ? graph : streams[stream]).emplace_back([argument, fingerprint] {
        fingerprint == Fingerprint::Yes ? run<Fingerprint::Yes>(argument)
                                        : run<Fingerprint::No>(argument);
      });
    });
  }

  bool is_capturing(gpu::Stream stream) override { return capturing == stream; }

  void wait_for(gpu::Stream stream) override {
    ++waits;
    if (has_failed) throw std::runtime_error("the device has failed");
    for (const auto& work : std::exchange(streams[stream], {})) work();
  }

  void wait_for_all_streams() override {
    for (const auto& [stream, work] : streams) wait_for(stream);
  }

  void take(Tally* slots, size_t count, Tally* taken) override {
    for (size_t i = 0; i < count; ++i) taken[i] = std::exchange(slots[i], {});
  }

  std::deque<std::vector<Tally>> pages;
  std::map<gpu::Stream, std::vector<std::function<void()>>> streams;
  std::vector<std::function<void()>> graph;
  std::optional<gpu::Stream> capturing;
  bool has_failed = false;
  int launches = 0;
  int waits = 0;

 private:
  template <Fingerprint kFingerprint, typename AnyLaunch>
  static void run(const AnyLaunch& launch) {
    for (uint32_t block = 0; block < launch.block_count; ++block) {
      const gpu::Job& job = gpu::job_of(launch, block);
      for (int thread = 0; thread < gpu::kThreads; ++thread)
        job.slot->merge(gpu::share_of<kFingerprint>(launch, job, block, thread));
    }
  }
};

class Kernel : public testing::Test {
 protected:
  void push(const std::vector<at::Tensor>& tensors, Fingerprint fingerprint = Fingerprint::Yes) {
    std::vector<DeviceProbes::Request> requests;
    for (const at::Tensor& tensor : tensors) {
      requests.push_back({tensor, element_of(tensor).value_or(Element{}), expected_.size()});
      probe_on_cpu(tensor, fingerprint, {&expected_.emplace_back(), 1});
      alive_.push_back(tensor);
    }
    probes_->push(requests, fingerprint);
  }

  std::vector<Reading> read() {
    std::vector<Reading> readings(expected_.size());
    probes_->read(readings);
    return readings;
  }

  void clear() {
    probes_->clear();
    expected_.clear();
  }

  void expect_as_on_cpu() {
    const std::vector<Reading> readings = read();
    for (size_t i = 0; i < readings.size(); ++i) ASSERT_EQ(readings[i], expected_[i]) << i;
    clear();
  }

  SimulatedGpu gpu_;
  gpu::Stream stream_ = nullptr;
  KernelDevice device_{at::kCPU, gpu_, [this] { return stream_; }};
  std::vector<at::Tensor> alive_;
  std::unique_ptr<DeviceProbes> probes_ = device_.probes();
  std::vector<Reading> expected_;
};

TEST_F(Kernel, AgreesOnRandomViewsAloneAndTogether) {
  RandomViews views;
  std::vector<at::Tensor> tensors(600);
  for (at::Tensor& tensor : tensors) tensor = views.next();
  for (const Fingerprint fingerprint : {Fingerprint::No, Fingerprint::Yes}) {
    for (const at::Tensor& tensor : tensors) push({tensor}, fingerprint);
    push(tensors, fingerprint);
    expect_as_on_cpu();
  }
}

TEST_F(Kernel, ReadsEvery16BitValue) {
  const at::Tensor bits = at::arange(-32768, 32768, at::kInt).to(at::kShort);
  for (const auto dtype : {at::kHalf, at::kBFloat16}) push(bits.view(dtype).split(67));
  expect_as_on_cpu();
}

TEST_F(Kernel, ReadsEachElementOnceAndNoneBesideAtAnyAlignment) {
  for (const at::ScalarType dtype : kProbedTypes) {
    const auto width = static_cast<int64_t>(gpu::kPieceBytes / at::elementSize(dtype));
    const int64_t tile = width * gpu::kPiecesPerTile;
    // No element is 0, so one too many or too few changes the fingerprint.
    const at::Tensor whole = at::arange(3 * tile).remainder(100).add(1).to(dtype);
    for (int64_t start = 0; start <= width; ++start) {
      for (const int64_t length :
           {int64_t{1}, width - 1, width, tile - 1, tile, tile + 1, 2 * tile + 1})
        push({whole.narrow(0, start, length)});
      push({whole.as_strided({5, 3 * width}, {4 * width + 1, 1}, start)});
    }
    expect_as_on_cpu();
  }
}

TEST_F(Kernel, GivesABlockSeveralTilesOfALargeLaunch) {
  const at::Tensor large = at::arange(13'000'003, at::kDouble);
  large[-1].fill_(kNaN);
  push({at::arange(5), large, at::arange(7.0)});
  expect_as_on_cpu();
}

TEST_F(Kernel, TakesMoreAxesThanAShortLaunchHolds) {
  const std::vector<int64_t> sizes(12, 2);
  std::vector<int64_t> strides{1};
  while (strides.size() < sizes.size()) strides.push_back(2 * strides.back() + 1);
  const at::Tensor view = at::arange(10'000.0).as_strided(sizes, strides);
  push({view});
  push(std::vector(20, view));
  expect_as_on_cpu();
}

TEST_F(Kernel, CoversAModelInFewLaunchesAndOneWait) {
  push(std::vector(150, at::arange(100.0)));
  EXPECT_EQ(gpu_.launches, 3);
  EXPECT_EQ(gpu_.waits, 0);
  expect_as_on_cpu();
  EXPECT_EQ(gpu_.waits, 1);
}

TEST_F(Kernel, ReusesItsSlotsFromStepToStepAndFromQueueToQueue) {
  for (int step = 0; step < 4; ++step) {
    push(std::vector(KernelDevice::kSlotsPerPage + 1, at::full({1}, step == 1 ? kNaN : step)));
    if (step == 1) {
      probes_ = device_.probes();  // With its probes unread.
      expected_.clear();
    } else {
      expect_as_on_cpu();
    }
  }
  EXPECT_EQ(gpu_.pages.size(), 2);
}

TEST_F(Kernel, KeepsTheOrderAcrossStreams) {
  std::array<char, 3> streams{};
  for (int i = 0; i < 10; ++i) {
    stream_ = &streams[i % streams.size()];
    push({at::full({3}, i)});
  }
  expect_as_on_cpu();
  EXPECT_EQ(gpu_.waits, 3);
}

TEST_F(Kernel, ReadsEachReplayOfAGraphAndNeverReusesItsSlots) {
  const at::Tensor tensor = at::arange(10.0);
  gpu_.capturing = stream_;
  push({tensor});
  EXPECT_FALSE(probes_->can_read());
  gpu_.capturing.reset();
  EXPECT_TRUE(probes_->can_read());

  char other_stream = 0;
  for (const double value : {kNaN, 20.0, 5.0}) {
    tensor[3].fill_(value);
    gpu_.streams[&other_stream] = gpu_.graph;
    probe_on_cpu(tensor, Fingerprint::Yes, expected_);
    EXPECT_EQ(read(), expected_);
  }
  clear();
  gpu_.streams[stream_] = gpu_.graph;
  push({at::full({2}, 4.0)});
  expect_as_on_cpu();
}

TEST_F(Kernel, DropsTheSlotsOfAFailedRead) {
  push({at::full({2}, kNaN)});
  gpu_.has_failed = true;
  EXPECT_THROW(read(), std::runtime_error);
  clear();
  gpu_.has_failed = false;
  push({at::full({2}, 4.0)});
  expect_as_on_cpu();
}

}  // namespace
}  // namespace torchvet

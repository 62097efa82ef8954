#include "runtime/probe.h"

#include <ATen/Parallel.h>
#include <ATen/ops/arange.h>
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <set>

#include "runtime/device_probes.h"
#include "runtime/elements.h"
#include "runtime/probe_queue.h"
#include "tests/probe/support.h"

namespace torchvet {
namespace {

Reading fingerprinted(const at::Tensor& tensor) {
  Reading reading;
  probe_on_cpu(tensor, Fingerprint::Yes, {&reading, 1});
  return reading;
}

/// Runs `body` with each set of vector instructions that this CPU has.
void on_each_target(const std::function<void()>& body) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    body();
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(Probe, ReadsEvery16BitValue) {
  const at::Tensor bits = at::arange(-32768, 32768, at::kInt).to(at::kShort);
  on_each_target([&] {
    for (const auto dtype : {at::kHalf, at::kBFloat16}) {
      for (const at::Tensor& part : bits.view(dtype).split(67))
        ASSERT_EQ(probe(part), one_by_one(part));
    }
  });
}

TEST(Probe, AgreesOnRandomViews) {
  on_each_target([] {
    RandomViews views;
    for (int trial = 0; trial < 500; ++trial) {
      const at::Tensor tensor = views.next();
      ASSERT_EQ(probe(tensor), one_by_one(tensor)) << "trial " << trial;
      ASSERT_EQ(fingerprinted(tensor).summary, probe(tensor)) << "trial " << trial;
      ASSERT_EQ(fingerprinted(tensor), fingerprinted(tensor.contiguous())) << "trial " << trial;
    }
  });
}

TEST(Probe, FindsOneElementInATensorThatIsSplitBetweenThreads) {
  const at::Tensor whole = at::arange(3'000'000, at::kFloat).view({1000, 3000});
  for (const at::Tensor& view :
       {whole, whole.slice(1, 1, 2999), whole.slice(1, 0, std::nullopt, 2).t()}) {
    for (const int64_t row : {int64_t{0}, view.size(0) / 2, view.size(0) - 1}) {
      at::Tensor element = view[row][view.size(1) - 1];
      const at::Tensor before = element.clone();
      element.fill_(kNaN);
      EXPECT_EQ(probe(view), one_by_one(view));
      element.copy_(before);
    }
    EXPECT_TRUE(probe(view).is_finite());
  }
}

TEST(Probe, TakesEmptyIntegerComplexAndSparseTensors) {
  EXPECT_EQ(probe(at::arange(0)), Summary{});
  EXPECT_EQ(probe(at::arange(-2, 5)).finite, (Interval{-2, 4}));
  EXPECT_EQ(probe(at::arange(1, 5).to(at::kComplexFloat)).finite, (Interval{0, 4}));
  EXPECT_TRUE(probe(at::arange(3.0).reciprocal().to_sparse()).plus_inf);
}

TEST(Probe, SkipsATensorWhoseStorageWasFreed) {
  const at::Tensor whole = at::arange(8.0);
  const at::Tensor part = whole.slice(0, 4);
  whole.storage().unsafeGetStorageImpl()->reset();
  EXPECT_EQ(probe(part), Summary{});
}

TEST(Fingerprint, ChangesWithOneUlpASwapOrASign) {
  for (const auto& [dtype, bits] : {std::pair{at::kHalf, at::kShort},
                                    {at::kBFloat16, at::kShort},
                                    {at::kFloat, at::kInt},
                                    {at::kDouble, at::kLong},
                                    {at::kLong, at::kLong}}) {
    const at::Tensor tensor = at::arange(1, 201).to(dtype);
    std::set<uint64_t> all{fingerprinted(tensor).fingerprint};
    const auto is_new = [&](const at::Tensor& changed) {
      return all.insert(fingerprinted(changed).fingerprint).second;
    };
    EXPECT_TRUE(is_new(tensor.neg()));
    for (int64_t i = 1; i < tensor.numel(); ++i) {
      const at::Tensor nudged = tensor.clone();
      nudged.view(bits)[i].add_(1);
      ASSERT_TRUE(is_new(nudged)) << dtype << i;
      const at::Tensor swapped = tensor.clone();
      swapped[i].copy_(tensor[i / 2]);
      swapped[i / 2].copy_(tensor[i]);
      ASSERT_TRUE(is_new(swapped)) << dtype << i;
    }
  }
}

TEST(Fingerprint, TakesBothZerosAlike) {
  for (const auto dtype : {at::kHalf, at::kBFloat16, at::kFloat, at::kDouble}) {
    const at::Tensor zeros = at::arange(100).to(dtype).mul(0);
    EXPECT_EQ(fingerprinted(zeros).fingerprint, fingerprinted(zeros.neg()).fingerprint);
  }
}

TEST(ProbeQueue, ReadsManyTensorsAsItReadsEachWhateverTheThreads) {
  RandomViews views;
  std::vector<at::Tensor> tensors{at::arange(1'000'001.0), {}, at::arange(0)};
  while (tensors.size() < 200) tensors.push_back(views.next());
  const int threads = at::get_num_threads();
  at::set_num_threads(1);
  std::vector<Reading> expected{{probe(tensors[0])}};
  for (const at::Tensor& tensor : tensors) expected.push_back(fingerprinted(tensor));
  ProbeQueue queue;
  for (const int count : {7, 3, threads}) {
    at::set_num_threads(count);
    EXPECT_EQ(queue.push(tensors[0]), 0);
    EXPECT_EQ(queue.push(tensors, Fingerprint::Yes), 1);
    EXPECT_EQ(queue.read(), expected);
    EXPECT_EQ(queue.size(), 0);
  }
}

TEST(AtenProbes, AgreeWithTheCpuProbe) {
  RandomViews views;
  const at::Tensor floats = at::arange(3.0);
  std::vector<at::Tensor> tensors{floats[1],         floats.mul(kNaN),
                                  floats.add(kInf),  floats.sub(kInf).to(at::kHalf),
                                  floats.mul(1e-45), at::arange(5'000'000).mul(-0x123456789)};
  while (tensors.size() < 200) tensors.push_back(views.next());
  const auto probes = aten_probes(at::kCPU);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const DeviceProbes::Request request{tensors[i], element_of(tensors[i]).value_or(Element{}), i};
    probes->push({&request, 1}, Fingerprint::Yes);
  }
  std::vector<Reading> readings(tensors.size());
  probes->read(readings);
  for (size_t i = 0; i < tensors.size(); ++i)
    ASSERT_EQ(readings[i], fingerprinted(tensors[i])) << i;
}

}  // namespace
}  // namespace torchvet

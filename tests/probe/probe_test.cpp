#include "runtime/probe.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/randn.h>
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <cmath>
#include <random>

namespace torchvet {
namespace {

Summary one_by_one(const at::Tensor& tensor) {
  const at::Tensor doubles = tensor.to(at::kDouble).contiguous();
  Summary summary;
  for (int64_t i = 0; i < doubles.numel(); ++i) {
    const double x = doubles.const_data_ptr<double>()[i];
    summary = summary.join(
        {std::isfinite(x) ? Interval{x, x} : Interval{}, std::isnan(x), x == -kInf, x == kInf});
  }
  return summary;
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
    std::mt19937 random(1);  // NOLINT(*-msc32-c,*-msc51-cpp): seeded on purpose
    const auto pick = [&](int64_t count) { return static_cast<int64_t>(random() % count); };
    const at::Generator generator = at::detail::createCPUGenerator(1);
    for (int trial = 0; trial < 400; ++trial) {
      const auto dtype = std::array{at::kHalf, at::kBFloat16, at::kFloat, at::kDouble}[trial % 4];
      at::Tensor tensor =
          at::randn({1 + pick(5), 1 + pick(40), 1 + pick(300)}, generator).to(dtype);
      for (int64_t planted = pick(4); planted > 0; --planted) {
        tensor.view(-1)[pick(tensor.numel())].fill_(std::array{kNaN, -kNaN, kInf, -kInf}[pick(4)]);
      }
      for (int64_t dim = 0; dim < 3; ++dim) {
        if (pick(2) == 0)
          tensor = tensor.slice(dim, pick(tensor.size(dim)), std::nullopt, 1 + pick(3));
      }
      tensor = tensor.transpose(pick(3), pick(3));
      if (pick(4) == 0) tensor = tensor.unsqueeze(1).expand({-1, 3, -1, -1});
      if (pick(4) == 0 && tensor.size(-1) > 3) tensor = tensor.unfold(-1, 3, 1);
      ASSERT_EQ(probe(tensor), one_by_one(tensor)) << "trial " << trial;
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

}  // namespace
}  // namespace torchvet

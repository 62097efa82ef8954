#include <gtest/gtest.h>

#include <cmath>

#include "ir/range.h"

namespace torchvet {
namespace {

const std::vector<double> kPoints{-kInf, -7e4, -2, -1e-9, 0, 1e-9, 1, 7e4, kInf, kNaN};

/// The range of each subset of the points.
std::vector<Range> all_ranges() {
  std::vector<Range> ranges(size_t{1} << kPoints.size());
  for (size_t subset = 0; subset < ranges.size(); ++subset) {
    for (size_t i = 0; i < kPoints.size(); ++i) {
      if ((subset >> i & 1) != 0) ranges[subset] |= Range::point(kPoints[i]);
    }
  }
  return ranges;
}

TEST(Range, JoinCoversBothAndMeetIsExact) {
  const std::vector<Range> ranges = all_ranges();
  for (size_t i = 0; i < ranges.size(); i += 3) {
    for (size_t j = 0; j < ranges.size(); j += 7) {
      const Range& a = ranges[i];
      const Range& b = ranges[j];
      ASSERT_TRUE(a.join(b).includes(a) && a.join(b).includes(b));
      for (const double x : kPoints)
        ASSERT_EQ(a.meet(b).contains(x), a.contains(x) && b.contains(x));
    }
  }
}

TEST(Range, MapsEachOfItsPoints) {
  for (const Range& range : all_ranges()) {
    for (const double x : kPoints) {
      if (!range.contains(x)) continue;
      ASSERT_TRUE(range.negated().contains(-x));
      ASSERT_TRUE(range.absolute().contains(std::abs(x)));
      for (const DType dtype : {DType::Float16, DType::BFloat16, DType::Float32, DType::Bool}) {
        ASSERT_TRUE(range.rounded(dtype).contains(round_to(dtype, x))) << to_text(range);
      }
    }
  }
}

TEST(Range, KeepsTheGapAroundZero) {
  const Range count = Range::point(0).join(Range::between(1, 5));
  EXPECT_FALSE(count.contains(0.5));
  EXPECT_EQ(to_text(count), "0 | [1, 5]");
  EXPECT_EQ(describe(Range::finite(DType::Float32).absolute(), DType::Float32), "[0, unbounded)");
}

TEST(DType, RoundsAsTheFormatDoes) {
  EXPECT_EQ(round_to(DType::Float32, 1 - 1e-12), 1);
  EXPECT_EQ(round_to(DType::Float16, 1e-8), 0);
  EXPECT_EQ(round_to(DType::Float16, 65519), 65504);
  EXPECT_EQ(round_to(DType::Float16, 65520), kInf);
  EXPECT_EQ(round_to(DType::BFloat16, 257), 256);
  EXPECT_EQ(round_to(DType::Int64, -2.7), -2);
}

TEST(DType, KnowsComplexBFloat16) {
  EXPECT_TRUE(is_complex(*parse_dtype("bcomplex32")));
  EXPECT_EQ(limits(DType::BComplex32).digits, limits(DType::BFloat16).digits);
  EXPECT_EQ(name_of(DType{45}), "dtype45");
}

TEST(DType, StepsThroughEveryFloat16) {
  size_t count = 0;
  // NOLINTNEXTLINE(*-float-loop-counter): the steps are exact
  for (double x = -65504; x < kInf; x = next_above(DType::Float16, x), ++count) {
    ASSERT_EQ(round_to(DType::Float16, x), x);
  }
  EXPECT_EQ(count, 2 * 31 * 1024 - 1);
}

}  // namespace
}  // namespace torchvet

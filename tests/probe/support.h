#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/randn.h>

#include <array>
#include <cmath>
#include <ostream>
#include <random>

#include "runtime/scan.h"

namespace torchvet {

inline std::ostream& operator<<(std::ostream& out, const Reading& reading) {
  const Summary& summary = reading.summary;
  return out << '[' << summary.finite.low << ", " << summary.finite.high << "] nan " << summary.nan
             << " -inf " << summary.minus_inf << " +inf " << summary.plus_inf << " fingerprint "
             << reading.fingerprint;
}

inline Summary one_by_one(const at::Tensor& tensor) {
  const at::Tensor doubles = tensor.to(at::kDouble).contiguous();
  Summary summary;
  for (int64_t i = 0; i < doubles.numel(); ++i) {
    const double x = doubles.const_data_ptr<double>()[i];
    summary = summary.join(
        {std::isfinite(x) ? Interval{x, x} : Interval{}, std::isnan(x), x == -kInf, x == kInf});
  }
  return summary;
}

constexpr std::array kProbedTypes{at::kHalf, at::kBFloat16, at::kFloat, at::kDouble, at::kBool,
                                  at::kByte, at::kChar,     at::kShort, at::kInt,    at::kLong};

/// Sliced, permuted, broadcast and overlapping views, some with special values. Each instance makes
/// the same sequence, whatever the device.
class RandomViews {
 public:
  explicit RandomViews(c10::Device device = at::kCPU) : device_(device) {}

  at::Tensor next() {
    const at::ScalarType dtype = kProbedTypes[made_++ % kProbedTypes.size()];
    at::Tensor tensor = at::randn({1 + pick(5), 1 + pick(40), 1 + pick(300)}, generator_);
    if (at::isFloatingType(dtype)) {
      for (int64_t planted = pick(4); planted > 0; --planted) {
        tensor.view(-1)[pick(tensor.numel())].fill_(
            std::array{kNaN, -kNaN, kInf, -kInf, -0.0}[pick(5)]);
      }
    } else {
      tensor = tensor.mul(dtype == at::kBool ? 1 : 25).to(at::kLong);
    }
    tensor = tensor.to(dtype).to(device_);
    for (int64_t dim = 0; dim < 3; ++dim) {
      if (pick(2) != 0) continue;
      const int64_t start = pick(tensor.size(dim));
      tensor = tensor.slice(dim, start, std::nullopt, 1 + pick(3));
    }
    const int64_t dim = pick(3);
    tensor = tensor.transpose(dim, pick(3));
    if (pick(4) == 0) tensor = tensor.unsqueeze(1).expand({-1, 3, -1, -1});
    if (pick(4) == 0 && tensor.size(-1) > 3) tensor = tensor.unfold(-1, 3, 1);
    return tensor;
  }

 private:
  int64_t pick(int64_t count) { return static_cast<int64_t>(random_() % count); }

  c10::Device device_;
  size_t made_ = 0;
  std::mt19937 random_{1};  // NOLINT(*-random-generator-seed): seeded on purpose
  at::Generator generator_ = at::detail::createCPUGenerator(1);
};

}  // namespace torchvet

#include <ATen/ops/arange.h>
#include <ATen/ops/isfinite.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include "runtime/device_probes.h"
#include "runtime/elements.h"

namespace torchvet {
namespace {

/// Bounds the int64 temporaries of a fingerprint.
constexpr int64_t kElementsPerPart = 1 << 22;
constexpr int64_t kLowWord = 0xFFFFFFFF;

enum Column : uint8_t { kLowest, kHighest, kNaNs, kMinusInfs, kPlusInfs, kFingerprint };

/// As int64, sign-extended.
at::Tensor bits_of(const at::Tensor& tensor) {
  if (!tensor.is_floating_point()) return tensor.to(at::kLong);
  const int64_t size = tensor.element_size();
  return tensor.view(size == 2 ? at::kShort : size == 4 ? at::kInt : at::kLong).to(at::kLong);
}

/// The sum of `fingerprint_term`, in int64, which wraps as uint64 does.
at::Tensor fingerprint_of(const at::Tensor& tensor) {
  const int64_t width = 8 * tensor.element_size();
  const int64_t sign = std::numeric_limits<int64_t>::min() >> (64 - width);
  std::vector<at::Tensor> sums;
  int64_t first = 0;
  for (const at::Tensor& part : tensor.reshape(-1).split(kElementsPerPart)) {
    at::Tensor bits = bits_of(part);
    if (tensor.is_floating_point()) bits = bits.masked_fill(bits.eq(sign), 0);
    const at::Tensor spread = at::arange(first, first + part.numel(), bits.options())
                                  .mul_(int64_t{weights::kSpread})
                                  .bitwise_and_(kLowWord);
    const at::Tensor weight =
        spread.bitwise_right_shift(weights::kFold).bitwise_xor_(spread).bitwise_or_(1);
    const int64_t mask = kLowWord >> std::max<int64_t>(32 - width, 0);
    sums.push_back(bits.bitwise_and(mask).mul_(weight).sum());
    if (width == 64) {
      const at::Tensor upper = bits.bitwise_right_shift(32).bitwise_and_(kLowWord);
      sums.push_back(upper.mul_(weight.bitwise_xor(int64_t{weights::kUpperHalf})).sum());
    }
    first += part.numel();
  }
  return at::stack(sums).sum();
}

/// One int64 for each Column.
at::Tensor row_of(const at::Tensor& tensor, Fingerprint fingerprint) {
  const at::Tensor zero = tensor.new_zeros({}, at::kLong);
  const at::Tensor print = fingerprint == Fingerprint::Yes ? fingerprint_of(tensor) : zero;
  if (!tensor.is_floating_point())
    return at::stack({bits_of(tensor.min()), bits_of(tensor.max()), zero, zero, zero, print});
  const at::Tensor finite = at::isfinite(tensor);
  return at::stack({bits_of(at::where(finite, tensor, kInf).min()),
                    bits_of(at::where(finite, tensor, -kInf).max()), bits_of(tensor.isnan().any()),
                    bits_of(tensor.eq(-kInf).any()), bits_of(tensor.eq(kInf).any()), print});
}

Tally tally_of(const int64_t* row, Element element) {
  return with_encoding(element, [&]<typename E>(E) {
    Seen<E> seen;
    const auto key = [&](Column at) { return E::key(static_cast<typename E::Key>(row[at])); };
    // Where nothing is finite, the lowest is above the highest.
    seen.include(key(kLowest), key(kHighest));
    seen.flags = row[kNaNs] * Tally::kNaN + row[kMinusInfs] * Tally::kMinusInf +
                 row[kPlusInfs] * Tally::kPlusInf;
    seen.fingerprint = row[kFingerprint];
    return seen.tally();
  });
}

class AtenProbes final : public DeviceProbes {
 public:
  explicit AtenProbes(c10::Device device) : device_(device), backend_(device.type()) {}

  void push(std::span<const Request> requests, Fingerprint fingerprint) override {
    const Unobserved unobserved;
    const c10::Stream stream = backend_.getStream(device_);
    if (std::ranges::find(streams_, stream) == streams_.end()) streams_.push_back(stream);
    for (const Request& request : requests) {
      rows_.push_back(row_of(request.tensor, fingerprint));
      pending_.push_back({request.element, request.reading});
    }
  }

  void read(std::span<Reading> readings) override {
    if (pending_.empty()) return;
    const Unobserved unobserved;
    for (const c10::Stream stream : streams_) {
      if (stream != backend_.getStream(device_)) stream.synchronize();
    }
    const at::Tensor table = at::stack(rows_).cpu();
    const int64_t* row = table.const_data_ptr<int64_t>();
    for (const auto [element, reading] : pending_) {
      readings[reading] = reading_of(tally_of(row, element), element);
      row += table.size(1);
    }
  }

  void clear() override {
    streams_.clear();
    rows_.clear();
    pending_.clear();
  }

 private:
  c10::Device device_;
  c10::impl::VirtualGuardImpl backend_;
  std::vector<c10::Stream> streams_;
  std::vector<at::Tensor> rows_;
  std::vector<Pending> pending_;
};

}  // namespace

std::unique_ptr<DeviceProbes> aten_probes(c10::Device device) {
  return std::make_unique<AtenProbes>(device);
}

}  // namespace torchvet

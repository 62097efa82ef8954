// One integer kernel serves all four float formats: with the magnitude of a negative number
// inverted, the bits order as the numbers do, and the infinities and NaNs lie at the two ends.

#include "runtime/scan.h"

#include <bit>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/scan.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace torchvet::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Small enough to be in the first cache still if it needs a closer look.
constexpr size_t kBlockBytes = 16384;

template <typename Bits>
class Scanner {
 public:
  explicit Scanner(Bits infinity) : infinity_(infinity) {}

  void add(const Bits* data, size_t count) {
    const hn::ScalableTag<Bits> wide;
    const size_t stride = 2 * hn::Lanes(wide);
    const size_t whole = count - count % stride;
    for (size_t at = 0; at < whole; at += kBlockBytes / sizeof(Bits)) {
      const size_t length = std::min(kBlockBytes / sizeof(Bits), whole - at);
      if (!add_if_finite(wide, data + at, length)) add_any(wide, data + at, length);
    }
    add_any(hn::CappedTag<Bits, 1>(), data + whole, count - whole);
  }

  template <typename Decode>
  Summary finish(Decode decode) {
    if (low_ <= high_) summary_.finite = {decode(flipped(low_)), decode(flipped(high_))};
    return summary_;
  }

 private:
  static constexpr Bits kMagnitude = std::numeric_limits<Bits>::max();
  static constexpr Bits kSign = std::numeric_limits<Bits>::min();

  static Bits flipped(Bits bits) { return bits < 0 ? bits ^ kMagnitude : bits; }

  template <typename D, typename V>
  static HWY_INLINE V keys(D d, V bits) {
    return hn::Xor(bits, hn::And(hn::BroadcastSignBit(bits), hn::Set(d, kMagnitude)));
  }

  template <typename D, typename V>
  static std::pair<Bits, Bits> extremes(D d, V lows, V highs) {
    return {hn::GetLane(hn::MinOfLanes(d, lows)), hn::GetLane(hn::MaxOfLanes(d, highs))};
  }

  void include(std::pair<Bits, Bits> found) {
    low_ = std::min(low_, found.first);
    high_ = std::max(high_, found.second);
  }

  template <typename D>
  bool add_if_finite(D d, const Bits* data, size_t count) {
    const size_t lanes = hn::Lanes(d);
    auto lows = hn::Set(d, kMagnitude);
    auto highs = hn::Set(d, kSign);
    for (size_t i = 0; i < count; i += 2 * lanes) {
      const auto first = keys(d, hn::LoadU(d, data + i));
      const auto second = keys(d, hn::LoadU(d, data + i + lanes));
      lows = hn::Min(lows, hn::Min(first, second));
      highs = hn::Max(highs, hn::Max(first, second));
    }
    const auto found = extremes(d, lows, highs);
    if (found.second >= infinity_ || found.first <= ~infinity_) return false;
    include(found);
    return true;
  }

  template <typename D>
  void add_any(D d, const Bits* data, size_t count) {
    const auto infinity = hn::Set(d, infinity_);
    const auto minus_infinity = hn::Set(d, static_cast<Bits>(infinity_ | kSign));
    const auto most = hn::Set(d, kMagnitude);
    const auto least = hn::Set(d, kSign);
    auto lows = most;
    auto highs = least;
    auto nan = hn::FirstN(d, 0);
    auto plus = nan;
    auto minus = nan;
    for (size_t i = 0; i < count; i += hn::Lanes(d)) {
      const auto bits = hn::LoadU(d, data + i);
      const auto magnitude = hn::And(bits, most);
      const auto finite = hn::Lt(magnitude, infinity);
      lows = hn::Min(lows, hn::IfThenElse(finite, keys(d, bits), most));
      highs = hn::Max(highs, hn::IfThenElse(finite, keys(d, bits), least));
      nan = hn::Or(nan, hn::Gt(magnitude, infinity));
      plus = hn::Or(plus, hn::Eq(bits, infinity));
      minus = hn::Or(minus, hn::Eq(bits, minus_infinity));
    }
    include(extremes(d, lows, highs));
    summary_ =
        summary_.join({{}, !hn::AllFalse(d, nan), !hn::AllFalse(d, minus), !hn::AllFalse(d, plus)});
  }

  Bits infinity_;
  Bits low_ = kMagnitude;
  Bits high_ = kSign;
  Summary summary_;
};

template <typename Bits, typename Decode>
Summary scan_bits(const void* data, size_t count, Bits infinity, Decode decode) {
  Scanner<Bits> scanner(infinity);
  scanner.add(static_cast<const Bits*>(data), count);
  return scanner.finish(decode);
}

inline double from_half(int16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int significand = (bits & 1023) + (exponent == 0 ? 0 : 1024);
  return std::copysign(std::ldexp(significand, std::max(exponent, 1) - 25), bits);
}

Summary scan_on_target(const void* data, size_t count, DType dtype) {
  const auto from_float = [](int32_t bits) { return double{std::bit_cast<float>(bits)}; };
  switch (dtype) {
    case DType::Float16:
      return scan_bits<int16_t>(data, count, 0x7C00, from_half);
    case DType::BFloat16:
      return scan_bits<int16_t>(data, count, 0x7F80,
                                [&](int16_t bits) { return from_float(bits << 16); });
    case DType::Float32:
      return scan_bits<int32_t>(data, count, 0x7F800000, from_float);
    default:
      return scan_bits<int64_t>(data, count, 0x7FF0000000000000,
                                [](int64_t bits) { return std::bit_cast<double>(bits); });
  }
}

}  // namespace torchvet::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace torchvet {

HWY_EXPORT(scan_on_target);

Summary scan(const void* data, size_t count, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(scan_on_target)(data, count, dtype);
}

}  // namespace torchvet
#endif

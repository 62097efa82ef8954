#include "runtime/scan.h"

#include <hwy/cache_control.h>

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

/// `Seen::add` for floats, a vector at a time. The last vector may overlap the one before it, since
/// repeats add nothing.
template <typename E>
class FloatScanner {
 public:
  using Bits = typename E::Bits;

  static void add(Seen<E>& seen, const Bits* data, size_t count) {
    if (count < hn::Lanes(D())) {
      for (size_t i = 0; i < count; ++i) seen.add(data[i]);
    } else if (!add_if_finite(seen, data, count)) {
      add_any(seen, data, count);
    }
  }

 private:
  using D = hn::ScalableTag<Bits>;
  using V = hn::Vec<D>;
  static constexpr Bits kMost = std::numeric_limits<Bits>::max();
  static constexpr Bits kLeast = std::numeric_limits<Bits>::min();

  static HWY_INLINE V keys(const Bits* data) { return keys(hn::LoadU(D(), data)); }
  static HWY_INLINE V keys(V bits) {
    return hn::Xor(bits, hn::And(hn::BroadcastSignBit(bits), hn::Set(D(), kMost)));
  }

  static bool add_if_finite(Seen<E>& seen, const Bits* data, size_t count) {
    const D d;
    const size_t lanes = hn::Lanes(d);
    V lows = keys(data + count - lanes);
    V highs = lows;
    size_t i = 0;
    for (; i + 2 * lanes <= count; i += 2 * lanes) {
      const V first = keys(data + i);
      const V second = keys(data + i + lanes);
      lows = hn::Min(lows, hn::Min(first, second));
      highs = hn::Max(highs, hn::Max(first, second));
    }
    const V rest = keys(data + std::min(i, count - lanes));
    const Bits low = hn::GetLane(hn::MinOfLanes(d, hn::Min(lows, rest)));
    const Bits high = hn::GetLane(hn::MaxOfLanes(d, hn::Max(highs, rest)));
    if (!E::are_finite(low, high)) return false;
    seen.include(low, high);
    return true;
  }

  static void add_any(Seen<E>& seen, const Bits* data, size_t count) {
    const D d;
    const size_t lanes = hn::Lanes(d);
    const V infinity = hn::Set(d, static_cast<Bits>(E::kInfinity));
    const V minus_infinity = hn::Set(d, static_cast<Bits>(E::kInfinity | kLeast));
    const V most = hn::Set(d, kMost);
    const V least = hn::Set(d, kLeast);
    V lows = most;
    V highs = least;
    auto nan = hn::FirstN(d, 0);
    auto plus = nan;
    auto minus = nan;
    for (size_t i = 0; i < count; i += lanes) {
      const V bits = hn::LoadU(d, data + std::min(i, count - lanes));
      const V key = keys(bits);
      const V magnitude = hn::And(bits, most);
      const auto finite = hn::Lt(magnitude, infinity);
      lows = hn::Min(lows, hn::IfThenElse(finite, key, most));
      highs = hn::Max(highs, hn::IfThenElse(finite, key, least));
      nan = hn::Or(nan, hn::Gt(magnitude, infinity));
      plus = hn::Or(plus, hn::Eq(bits, infinity));
      minus = hn::Or(minus, hn::Eq(bits, minus_infinity));
    }
    seen.include(hn::GetLane(hn::MinOfLanes(d, lows)), hn::GetLane(hn::MaxOfLanes(d, highs)));
    if (!hn::AllFalse(d, nan)) seen.flags |= Tally::kNaN;
    if (!hn::AllFalse(d, minus)) seen.flags |= Tally::kMinusInf;
    if (!hn::AllFalse(d, plus)) seen.flags |= Tally::kPlusInf;
  }
};

template <typename E>
void add_integers(Seen<E>& seen, const typename E::Bits* data, size_t count) {
  typename E::Bits low = data[0];
  typename E::Bits high = data[0];
#pragma omp simd reduction(min : low) reduction(max : high)
  for (size_t i = 0; i < count; ++i) {
    const typename E::Bits value = data[i];
    low = value < low ? value : low;
    high = value > high ? value : high;
  }
  seen.include(low, high);
}

/// The sum of `fingerprint_term`. Elements of 16 and 32 bits get vectors by hand, since a compiler
/// would multiply them as 64-bit numbers.
template <typename E>
uint64_t fingerprint_of(const typename E::Bits* data, size_t count, Positions positions) {
  uint64_t sum = 0;
  size_t done = 0;
#if HWY_TARGET != HWY_SCALAR
  if constexpr (sizeof(*data) == 2 || sizeof(*data) == 4) {
    using Unsigned = std::make_unsigned_t<typename E::Bits>;
    constexpr size_t kAhead = kBlockBytes / sizeof(*data);
    const hn::ScalableTag<uint32_t> d;
    const hn::Repartition<uint64_t, decltype(d)> wide;
    const hn::Rebind<Unsigned, decltype(d)> narrow;
    const auto lanes = static_cast<uint32_t>(hn::Lanes(d));
    auto spread =
        hn::Add(hn::Mul(hn::Iota(d, 0), hn::Set(d, positions.step)), hn::Set(d, positions.first));
    auto sums = hn::Zero(wide);
    for (; done + lanes <= count; done += lanes) {
      hwy::Prefetch(data + done + kAhead);
      const auto bits = hn::LoadU(narrow, reinterpret_cast<const Unsigned*>(data + done));
      auto word = hn::Zero(d);
      if constexpr (sizeof(*data) == 2) {
        word = hn::PromoteTo(d, bits);
      } else {
        word = bits;
      }
      if constexpr (E::kIsFloat)
        word = hn::IfThenZeroElse(hn::Eq(word, hn::Set(d, uint32_t{E::kMagnitude} + 1)), word);
      const auto weight =
          hn::Or(hn::Xor(spread, hn::ShiftRight<weights::kFold>(spread)), hn::Set(d, 1));
      const auto odd = hn::MulEven(hn::Shuffle2301(word), hn::Shuffle2301(weight));
      sums = hn::Add(sums, hn::Add(hn::MulEven(word, weight), odd));
      spread = hn::Add(spread, hn::Set(d, lanes * positions.step));
    }
    sum = hn::GetLane(hn::SumOfLanes(wide, sums));
  }
#endif
  const uint32_t step = positions.step;
  uint32_t position = positions.first + static_cast<uint32_t>(done) * step;
#pragma omp simd reduction(+ : sum) linear(position : step)
  for (size_t i = done; i < count; ++i) {
    sum += fingerprint_term<E>(data[i], position);
    position += step;
  }
  return sum;
}

template <typename E>
Tally scan_as(const void* start, size_t count, const Positions* positions) {
  const auto* data = static_cast<const typename E::Bits*>(start);
  constexpr size_t kBlock = kBlockBytes / sizeof(*data);
  Seen<E> seen;
  for (size_t at = 0; at < count; at += kBlock) {
    const size_t length = std::min(kBlock, count - at);
    if (positions) {
      const uint32_t first = positions->first + static_cast<uint32_t>(at) * positions->step;
      seen.fingerprint += fingerprint_of<E>(data + at, length, {first, positions->step});
    }
    if constexpr (E::kIsFloat) {
      FloatScanner<E>::add(seen, data + at, length);
    } else {
      add_integers(seen, data + at, length);
    }
  }
  return seen.tally();
}

Tally scan_on_target(const void* data, size_t count, Element element, const Positions* positions) {
  return with_encoding(element, [&]<typename E>(E) { return scan_as<E>(data, count, positions); });
}

}  // namespace torchvet::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace torchvet {
namespace {

double from_half(int32_t bits) {
  const int exponent = bits >> 10 & 31;
  const int64_t significand = (bits & 1023) + (exponent == 0 ? 0 : 1024);
  return std::copysign(static_cast<double>(significand << std::max(exponent, 1)) * 0x1p-25, bits);
}

double number_of(int64_t key, Element element) {
  const int64_t bits = with_encoding(
      element, [&]<typename E>(E) -> int64_t { return E::key(static_cast<typename E::Key>(key)); });
  switch (element) {
    case Element::Float16:
      return from_half(static_cast<int32_t>(bits));
    case Element::BFloat16:
      return std::bit_cast<float>(static_cast<int32_t>(bits << 16));
    case Element::Float32:
      return std::bit_cast<float>(static_cast<int32_t>(bits));
    case Element::Float64:
      return std::bit_cast<double>(bits);
    default:
      return static_cast<double>(bits);
  }
}

}  // namespace

HWY_EXPORT(scan_on_target);

Tally scan(const void* data, size_t count, Element element, const Positions* positions) {
  return HWY_DYNAMIC_DISPATCH(scan_on_target)(data, count, element, positions);
}

Reading reading_of(const Tally& tally, Element element) {
  const auto has = [&](Tally::Flag flag) { return (tally.flags & flag) != 0; };
  Interval finite;
  if (has(Tally::kFinite))
    finite = {number_of(tally.lowest(), element), number_of(tally.highest(), element)};
  return {{finite, has(Tally::kNaN), has(Tally::kMinusInf), has(Tally::kPlusInf)},
          tally.fingerprint};
}

}  // namespace torchvet
#endif

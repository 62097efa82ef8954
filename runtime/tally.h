// What a probe does with one element, and the form in which it keeps its result. The CPU and the
// CUDA kernel both compile this file, so it includes nothing of the project or of LibTorch.
#pragma once

#include <cstdint>
#include <type_traits>

#ifdef __CUDACC__
#define TORCHVET_SHARED __host__ __device__ __forceinline__
#else
#define TORCHVET_SHARED inline __attribute__((always_inline))
#endif

#ifdef __CUDA_ARCH__
#define TORCHVET_UNROLL _Pragma("unroll")
#else
#define TORCHVET_UNROLL
#endif

namespace torchvet {

enum class Fingerprint : bool { No, Yes };

/// The elements that a probe reads in place. Bool is read as UInt8.
enum class Element : uint8_t {
  Float16,
  BFloat16,
  Float32,
  Float64,
  UInt8,
  Int8,
  Int16,
  Int32,
  Int64
};

/// A float is read as a signed integer: with the magnitude of a negative number inverted, the bits
/// order as the numbers do, and the infinities and NaNs lie at the two ends.
template <typename B, B kInfinityBits = 0>
struct Encoding {
  using Bits = B;
  /// No narrower than a register.
  using Key = std::conditional_t<sizeof(B) == 8, int64_t, int32_t>;

  static constexpr bool kIsFloat = kInfinityBits != 0;
  static constexpr Key kInfinity = kInfinityBits;
  static constexpr Key kMagnitude = static_cast<Key>(~uint64_t{0} >> (65 - 8 * sizeof(B)));

  /// Its own inverse.
  static TORCHVET_SHARED Key key(Key bits) {
    if constexpr (kIsFloat) return bits ^ ((bits >> (8 * sizeof(Key) - 1)) & kMagnitude);
    return bits;
  }

  static TORCHVET_SHARED bool are_finite(Key lowest, Key highest) {
    return !kIsFloat || (lowest > ~kInfinity && highest < kInfinity);
  }
};

/// Calls `body` with the element's Encoding.
template <typename Body>
TORCHVET_SHARED auto with_encoding(Element element, Body body) {
  switch (element) {
    case Element::Float16:
      return body(Encoding<int16_t, 0x7C00>());
    case Element::BFloat16:
      return body(Encoding<int16_t, 0x7F80>());
    case Element::Float32:
      return body(Encoding<int32_t, 0x7F800000>());
    case Element::Float64:
      return body(Encoding<int64_t, 0x7FF0000000000000>());
    case Element::UInt8:
      return body(Encoding<uint8_t>());
    case Element::Int8:
      return body(Encoding<int8_t>());
    case Element::Int16:
      return body(Encoding<int16_t>());
    case Element::Int32:
      return body(Encoding<int32_t>());
    default:
      return body(Encoding<int64_t>());
  }
}

/// A fingerprint is the sum, modulo 2^64, of each element's bits times an odd weight that depends
/// on its row-major position, modulo 2^32. So the parts of a tensor can be taken in any order, and
/// a change to one element of up to 32 bits always shows.
namespace weights {

constexpr uint32_t kSpread = 0x9E3779B1;
constexpr int kFold = 15;
constexpr uint32_t kUpperHalf = 0x85EBCA6A;

/// Takes the position times kSpread, which a loop keeps up with one addition.
TORCHVET_SHARED uint32_t of(uint32_t spread) { return (spread ^ (spread >> kFold)) | 1; }

}  // namespace weights

template <typename E>
TORCHVET_SHARED uint64_t fingerprint_term(typename E::Bits bits, uint32_t spread_position) {
  using Unsigned = std::make_unsigned_t<typename E::Bits>;
  using Word = std::make_unsigned_t<typename E::Key>;
  Word word = static_cast<Unsigned>(bits);
  if constexpr (E::kIsFloat) word = word == Word{E::kMagnitude} + 1 ? 0 : word;  // -0.0
  const uint32_t weight = weights::of(spread_position);
  uint64_t term = uint64_t{static_cast<uint32_t>(word)} * weight;
  if constexpr (sizeof(Word) == 8)
    term += uint64_t{static_cast<uint32_t>(word >> 32)} * (weight ^ weights::kUpperHalf);
  return term;
}

/// A slot. All zeros stand for no elements, and each field is merged by one atomic operation.
struct Tally {  // NOLINTNEXTLINE(performance-enum-size): a GPU's registers have 32 bits
  enum Flag : uint32_t { kFinite = 1, kNaN = 2, kMinusInf = 4, kPlusInf = 8 };

  uint64_t below;  ///< How far the lowest finite key is below the largest int64.
  uint64_t above;  ///< How far the highest finite key is above the smallest int64.
  uint64_t fingerprint;
  uint64_t flags;

  static TORCHVET_SHARED Tally between(int64_t lowest, int64_t highest) {
    return {static_cast<uint64_t>(lowest) ^ ~kSign, static_cast<uint64_t>(highest) ^ kSign, 0,
            kFinite};
  }
  int64_t lowest() const { return static_cast<int64_t>(below ^ ~kSign); }
  int64_t highest() const { return static_cast<int64_t>(above ^ kSign); }

  TORCHVET_SHARED void merge(const Tally& other) {
    below = other.below > below ? other.below : below;
    above = other.above > above ? other.above : above;
    fingerprint += other.fingerprint;
    flags |= other.flags;
  }

  static constexpr uint64_t kSign = uint64_t{1} << 63;
};

/// What one thread has seen so far.
template <typename E>
struct Seen {
  using Key = typename E::Key;
  static constexpr Key kMost = static_cast<Key>(~uint64_t{0} >> (65 - 8 * sizeof(Key)));

  Key lowest = kMost;
  Key highest = ~kMost;
  uint32_t flags = 0;
  uint64_t fingerprint = 0;

  TORCHVET_SHARED void include(Key low, Key high) {
    lowest = low < lowest ? low : lowest;
    highest = high > highest ? high : highest;
  }

  TORCHVET_SHARED void add(typename E::Bits bits) {
    const Key key = E::key(bits);
    if (E::are_finite(key, key)) {
      include(key, key);
    } else {
      flags |= key == E::kInfinity    ? Tally::kPlusInf
               : key == ~E::kInfinity ? Tally::kMinusInf
                                      : Tally::kNaN;
    }
  }

  TORCHVET_SHARED Tally tally() const {
    Tally all = lowest <= highest ? Tally::between(lowest, highest) : Tally{};
    all.fingerprint = fingerprint;
    all.flags |= flags;
    return all;
  }
};

/// One dimension of a tensor.
struct Axis {
  int64_t size;
  int64_t stride;
  uint32_t step;  ///< What one index adds to the position, times weights::kSpread.
};

}  // namespace torchvet

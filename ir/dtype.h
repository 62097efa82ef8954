#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace torchvet {

/// Numbered as in PyTorch, so a dtype without a name here (quantized, float8) passes through.
enum class DType : uint8_t {
  UInt8 = 0,
  Int8 = 1,
  Int16 = 2,
  Int32 = 3,
  Int64 = 4,
  Float16 = 5,
  Float32 = 6,
  Float64 = 7,
  Complex32 = 8,
  Complex64 = 9,
  Complex128 = 10,
  Bool = 11,
  BFloat16 = 15,
  BComplex32 = 46,
  Unknown = 255,
};

/// What a dtype can hold. An unknown or unnamed dtype is taken to be float32, and a complex one is
/// described by its parts.
struct Limits {
  double lowest;
  double highest;
  double tiniest;  ///< The smallest positive value.
  int digits;      ///< Bits of the significand; 0 for integers.
};

const Limits& limits(DType dtype);

/// PyTorch's name, such as "float32".
std::string name_of(DType dtype);
std::optional<DType> parse_dtype(std::string_view name);

inline bool is_integral(DType dtype) { return dtype <= DType::Int64 || dtype == DType::Bool; }
inline bool is_complex(DType dtype) {
  return (dtype >= DType::Complex32 && dtype <= DType::Complex128) || dtype == DType::BComplex32;
}

/// The dtype that kernels calculate in: float32 for the 16-bit floats.
DType arithmetic_dtype(DType dtype);

/// The gap between 1 and the next value; 0 for integers.
double epsilon(DType dtype);

/// A conversion as PyTorch makes it: to nearest for floats, overflowing to infinity, and toward
/// zero for integers.
double round_to(DType dtype, double value);

/// The nearest value of the dtype that is strictly above or below `value`.
double next_above(DType dtype, double value);
inline double next_below(DType dtype, double value) { return -next_above(dtype, -value); }

}  // namespace torchvet

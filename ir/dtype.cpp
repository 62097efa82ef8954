#include "ir/dtype.h"

#include <llvm/ADT/StringRef.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>

namespace torchvet {
namespace {

struct Entry {
  DType dtype;
  std::string_view name;
  std::string_view alias;
  Limits limits;
};

constexpr Limits kHalf{-65504, 65504, 0x1p-24, 11};
constexpr Limits kBFloat{-0x1.fep127, 0x1.fep127, 0x1p-133, 8};
constexpr Limits kFloat{-FLT_MAX, FLT_MAX, FLT_TRUE_MIN, 24};
constexpr Limits kDouble{-DBL_MAX, DBL_MAX, DBL_TRUE_MIN, 53};

// The first twelve stand at the index of their number.
constexpr std::array<Entry, 15> kEntries{{
    {DType::UInt8, "uint8", "u8", {0, 255, 1, 0}},
    {DType::Int8, "int8", "i8", {-128, 127, 1, 0}},
    {DType::Int16, "int16", "i16", {-32768, 32767, 1, 0}},
    {DType::Int32, "int32", "i32", {-0x1p31, 0x1p31 - 1, 1, 0}},
    {DType::Int64, "int64", "long", {-0x1p63, 0x1p63, 1, 0}},
    {DType::Float16, "float16", "half", kHalf},
    {DType::Float32, "float32", "float", kFloat},
    {DType::Float64, "float64", "double", kDouble},
    {DType::Complex32, "complex32", "chalf", kHalf},
    {DType::Complex64, "complex64", "cfloat", kFloat},
    {DType::Complex128, "complex128", "cdouble", kDouble},
    {DType::Bool, "bool", "bool", {0, 1, 1, 0}},
    {DType::BFloat16, "bfloat16", "bf16", kBFloat},
    {DType::BComplex32, "bcomplex32", "bcomplex32", kBFloat},
    {DType::Unknown, "tensor", "tensor", kFloat},
}};

const Entry& entry_of(DType dtype) {
  if (dtype <= DType::Bool) return kEntries[static_cast<size_t>(dtype)];
  const auto* named = std::ranges::find(kEntries, dtype, &Entry::dtype);
  return named != kEntries.end() ? *named : kEntries.back();
}

/// The distance between neighbouring values of a float dtype around `value`.
double spacing(const Limits& format, double value) {
  if (value == 0) return format.tiniest;
  return std::max(format.tiniest, std::ldexp(1.0, std::ilogb(value) + 1 - format.digits));
}

}  // namespace

const Limits& limits(DType dtype) { return entry_of(dtype).limits; }

std::string name_of(DType dtype) {
  const Entry& entry = entry_of(dtype);
  return entry.dtype == dtype ? std::string(entry.name)
                              : "dtype" + std::to_string(static_cast<int>(dtype));
}

std::optional<DType> parse_dtype(std::string_view name) {
  for (const Entry& entry : kEntries) {
    if (entry.name == name || entry.alias == name) return entry.dtype;
  }
  llvm::StringRef rest(name);
  uint8_t number = 0;
  if (rest.consume_front("dtype") && !rest.getAsInteger(10, number)) return DType{number};
  return std::nullopt;
}

DType arithmetic_dtype(DType dtype) {
  return dtype == DType::Float16 || dtype == DType::BFloat16 ? DType::Float32 : dtype;
}

double epsilon(DType dtype) {
  return is_integral(dtype) ? 0 : 1 / static_cast<double>(1ULL << (limits(dtype).digits - 1));
}

double round_to(DType dtype, double value) {
  if (dtype == DType::Bool) return value != 0 ? 1 : 0;
  if (is_integral(dtype)) return std::trunc(value);
  const Limits& format = limits(dtype);
  if (format.digits == kDouble.digits || !std::isfinite(value)) return value;
  if (format.digits == kFloat.digits && std::abs(value) <= FLT_MAX)
    return static_cast<float>(value);
  const double step = spacing(format, value);
  const double rounded = std::nearbyint(value / step) * step;
  return std::abs(rounded) > format.highest ? std::copysign(HUGE_VAL, value) : rounded;
}

double next_above(DType dtype, double value) {
  if (is_integral(dtype)) return std::floor(value) + 1;
  const Limits& format = limits(dtype);
  if (value < format.lowest) return format.lowest;
  if (value >= format.highest) return HUGE_VAL;
  const double above = std::nextafter(value, HUGE_VAL);
  const double step = spacing(format, above);
  return std::ceil(above / step) * step;
}

}  // namespace torchvet

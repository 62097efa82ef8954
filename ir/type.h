#pragma once

#include <llvm/ADT/SmallVector.h>

#include <cstdint>
#include <optional>
#include <string>

#include "ir/dtype.h"

namespace torchvet {

using Shape = llvm::SmallVector<int64_t, 4>;

/// A size that no example settles. It is taken to be at least 1.
inline constexpr int64_t kUnknownSize = -1;
/// A size that depends on the data, as after `x[mask]`. It can be 0.
inline constexpr int64_t kDataDependentSize = -2;

struct Type {
  enum class Kind : uint8_t {
    Tensor,
    Scalar,  ///< A Python bool, int or float: `dtype` is bool, int64 or float64.
    Device,
    Container,  ///< A list, tuple or dict that only exists at run time.
    Other,      ///< A string, an object, or one of several kinds.
  };

  Kind kind = Kind::Other;
  DType dtype = DType::Unknown;
  std::optional<Shape> shape;  ///< Absent if even the rank is unknown.

  static Type tensor(DType dtype = DType::Unknown, std::optional<Shape> shape = std::nullopt) {
    return {Kind::Tensor, dtype, std::move(shape)};
  }
  static Type scalar(DType dtype) { return {Kind::Scalar, dtype, Shape{}}; }

  bool is_tensor() const { return kind == Kind::Tensor; }
  bool is_numeric() const { return kind == Kind::Tensor || kind == Kind::Scalar; }
  /// Whether a value of this type can be a tensor or hold some.
  bool may_hold_tensors() const { return kind != Kind::Scalar && kind != Kind::Device; }
  bool has_no_dimensions() const { return shape && shape->empty(); }
  /// The size along `dim`, which counts from the end if negative.
  int64_t size(int64_t dim) const;
  /// The number of elements, or one of the two markers.
  int64_t count() const;

  /// What is known of a value that has either type.
  Type join(const Type& other) const;
  bool operator==(const Type&) const = default;
};

/// The product of two sizes, either of which may be a marker.
int64_t multiply_sizes(int64_t a, int64_t b);

/// As the textual IR spells it: `float32[8, ?]`.
std::string to_text(const Type& type);

}  // namespace torchvet

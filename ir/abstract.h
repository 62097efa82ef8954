#pragma once

#include <llvm/ADT/SmallVector.h>

#include <cstdint>

#include "ir/graph.h"
#include "ir/range.h"

namespace torchvet {

/// A set of dimensions, counted from the last (bit 0) so that broadcasting keeps it.
using Dims = uint64_t;
inline constexpr Dims kAllDims = ~Dims{0};
inline constexpr Dims kLastDim = 1;

/// The dimensions that `dims` names in a tensor of this type. None and `[]` name all. The result
/// is empty where the rank would be needed and is unknown.
Dims dims_of(const Operand& dims, const Type& type);

/// How many elements lie along `dims`, or one of the two markers of a size.
int64_t count_along(Dims dims, const Type& type);

/// The most that rounding among the denormals adds to a sum of absolute values along `dims`.
double denormal_error(Dims dims, const Type& type);

/// What holds for every slice of a tensor along `dims`.
struct Row {
  Dims dims = 0;
  Range some;           ///< At least one element lies in here.
  double total = kInf;  ///< The absolute values add up to this at most.

  bool operator==(const Row&) const = default;
};

/// What the range analysis knows of a value. For a list it holds for each element.
struct Abstract {
  Range range;
  llvm::SmallVector<Row, 1> rows;
  /// For symmetric or triangular matrices: no eigenvalue, and so no diagonal element, is lower.
  double eigenvalue_floor = -kInf;
  /// The range is this wide only because an operator has no model or a size is unknown.
  bool opaque = false;
  /// An infinity here may have been written on purpose, as in a mask.
  bool deliberate_inf = false;

  /// A range that at least one element of each slice along `dims` lies in.
  Range some_along(Dims dims) const;
  /// Bounds the sum of absolute values along `dims`.
  double total_along(Dims dims) const;
  Abstract join(const Abstract& other) const;

  bool operator==(const Abstract&) const = default;
};

}  // namespace torchvet

#include "ir/abstract.h"

#include <algorithm>

namespace torchvet {

Dims dims_of(const Operand& dims, const Type& type) {
  if (dims.is_none() || type.has_no_dimensions()) return kAllDims;
  if (const auto* list = dims.as<Operand::List>()) {
    Dims all = list->empty() ? kAllDims : 0;
    for (const Operand& dim : *list) {
      const Dims one = dims_of(dim, type);
      if (one == 0) return 0;
      all |= one;
    }
    return all;
  }
  const auto* dim = dims.as<int64_t>();
  if (dim == nullptr || (*dim >= 0 && !type.shape)) return 0;
  const int64_t from_end = (*dim < 0 ? 0 : static_cast<int64_t>(type.shape->size())) - 1 - *dim;
  return from_end >= 0 && from_end < 64 ? Dims{1} << from_end : 0;
}

int64_t count_along(Dims dims, const Type& type) {
  if (dims == 0 || !type.shape) return kUnknownSize;
  int64_t count = 1;
  for (auto size = type.shape->rbegin(); size != type.shape->rend(); ++size, dims >>= 1) {
    if ((dims & 1) != 0) count = multiply_sizes(count, *size);
  }
  return count;
}

double denormal_error(Dims dims, const Type& type) {
  const int64_t count = count_along(dims, type);
  return (count < 0 ? 0x1p24 : static_cast<double>(count)) * limits(type.dtype).tiniest / 2;
}

Range Abstract::some_along(Dims dims) const {
  // Of several facts the one furthest up serves best: callers want a finite or a large element.
  Range best = range;
  for (const Row& row : rows) {
    if ((row.dims & ~dims) != 0) continue;
    const Range some = row.some.meet(range);
    const auto floor = [](const Range& r) { return r.minus_inf ? -kInf : r.low(); };
    if (!some.empty() && floor(some) >= floor(best)) best = some;
  }
  return best;
}

double Abstract::total_along(Dims dims) const {
  double total = kInf;
  for (const Row& row : rows) {
    if (dims != 0 && (dims & ~row.dims) == 0) total = std::min(total, row.total);
  }
  return total;
}

Abstract Abstract::join(const Abstract& other) const {
  if (*this == Abstract{}) return other;
  if (other == Abstract{}) return *this;
  Abstract both{.range = range.join(other.range),
                .eigenvalue_floor = std::min(eigenvalue_floor, other.eigenvalue_floor),
                .opaque = opaque || other.opaque,
                .deliberate_inf = deliberate_inf || other.deliberate_inf};
  if (rows == other.rows) both.rows = rows;
  return both;
}

}  // namespace torchvet

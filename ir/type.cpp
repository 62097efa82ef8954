#include "ir/type.h"

#include <llvm/ADT/StringExtras.h>

#include <algorithm>
#include <numeric>

namespace torchvet {

int64_t multiply_sizes(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  if (a < 0 || b < 0) return std::min(a, b);
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

int64_t Type::size(int64_t dim) const {
  if (!shape) return kUnknownSize;
  if (shape->empty()) return 1;
  const auto rank = static_cast<int64_t>(shape->size());
  if (dim < 0) dim += rank;
  return dim >= 0 && dim < rank ? (*shape)[dim] : kUnknownSize;
}

int64_t Type::count() const {
  if (!shape) return kUnknownSize;
  return std::accumulate(shape->begin(), shape->end(), int64_t{1}, multiply_sizes);
}

Type Type::join(const Type& other) const {
  if (kind != other.kind) return {};
  if (kind == Kind::Scalar && dtype != other.dtype) return scalar(DType::Float64);
  Type both{kind, dtype == other.dtype ? dtype : DType::Unknown};
  if (shape && other.shape && shape->size() == other.shape->size()) {
    Shape sizes = *shape;
    for (size_t i = 0; i < sizes.size(); ++i) {
      const int64_t theirs = (*other.shape)[i];
      if (sizes[i] != theirs) sizes[i] = std::min({sizes[i], theirs, kUnknownSize});
    }
    both.shape = sizes;
  }
  return both;
}

std::string to_text(const Type& type) {
  switch (type.kind) {
    case Type::Kind::Scalar:
      return "scalar " + name_of(type.dtype);
    case Type::Kind::Device:
      return "device";
    case Type::Kind::Container:
      return "container";
    case Type::Kind::Other:
      return "other";
    case Type::Kind::Tensor:
      break;
  }
  if (!type.shape) return name_of(type.dtype);
  const auto sizes = llvm::map_range(*type.shape, [](int64_t size) -> std::string {
    if (size == kDataDependentSize) return "data";
    return size == kUnknownSize ? "?" : std::to_string(size);
  });
  return name_of(type.dtype) + "[" + llvm::join(sizes, ", ") + "]";
}

}  // namespace torchvet

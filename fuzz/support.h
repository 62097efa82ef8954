#pragma once

#include <ATen/core/Tensor.h>

#include <ranges>

#include "bridge/model.h"
#include "frontend/archive.h"

namespace torchvet {

/// On the heap, where ASan knows its bounds.
inline Bytes copy_of(const char* data, size_t size) {
  const auto copy = std::make_shared<std::vector<char>>(data, data + size);
  return {{copy->data(), size}, copy};
}

/// Reads a tensor's first and last byte. ASan does not see what LibTorch's kernels read.
inline void touch(const at::Tensor& tensor) {
  if (!has_data(tensor) || tensor.layout() != at::kStrided || tensor.numel() == 0) return;
  int64_t last = 0;
  for (const auto& [size, stride] : std::views::zip(tensor.sizes(), tensor.strides()))
    last += (size - 1) * stride;
  const auto* bytes = static_cast<const volatile char*>(tensor.const_data_ptr());
  [[maybe_unused]] const int ends = bytes[0] + bytes[(last + 1) * tensor.itemsize() - 1];
}

}  // namespace torchvet

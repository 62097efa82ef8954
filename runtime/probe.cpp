#include "runtime/probe.h"

#include <ATen/Parallel.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/view_as_real.h>

#include <array>
#include <cstring>
#include <mutex>

#include "bridge/values.h"

namespace torchvet {
namespace {

constexpr int64_t kBytesPerThread = 1 << 19;
/// A run that is shorter is gathered with its neighbours instead of scanned on its own.
constexpr int64_t kShortestRun = 128;
constexpr size_t kGatherBytes = 8192;

struct Axis {
  int64_t size;
  int64_t stride;
};
using Axes = llvm::SmallVector<Axis, 6>;

/// From the smallest stride up. Order does not matter to a probe and repeats add nothing, so any
/// permutation of a dense tensor becomes one axis, and a broadcast one vanishes.
Axes axes_of(const at::Tensor& tensor) {
  Axes axes;
  for (int64_t dim = 0; dim < tensor.dim(); ++dim) {
    if (tensor.size(dim) > 1 && tensor.stride(dim) != 0)
      axes.push_back({tensor.size(dim), tensor.stride(dim)});
  }
  std::ranges::sort(axes, {}, &Axis::stride);
  Axes merged;
  for (const Axis axis : axes) {
    if (!merged.empty() && merged.back().size * merged.back().stride == axis.stride) {
      merged.back().size *= axis.size;
    } else {
      merged.push_back(axis);
    }
  }
  if (merged.empty()) merged.push_back({1, 1});
  return merged;
}

/// Scans the elements [begin, end), counted along the axes.
template <typename Element>
Summary scan_elements(const Element* data, const Axes& axes, int64_t begin, int64_t end,
                      DType dtype) {
  llvm::SmallVector<int64_t, 6> index;
  int64_t rest = begin;
  for (const Axis axis : axes) {
    index.push_back(rest % axis.size);
    data += index.back() * axis.stride;
    rest /= axis.size;
  }

  Summary summary;
  std::array<Element, kGatherBytes / sizeof(Element)> gathered;  // NOLINT(*-member-init)
  int64_t filled = 0;
  const Axis inner = axes[0];
  const bool in_place = inner.stride == 1 && (inner.size >= kShortestRun || axes.size() == 1);
  for (int64_t left = end - begin; left > 0;) {
    int64_t run = std::min(inner.size - index[0], left);
    if (in_place) {
      summary = summary.join(scan(data, run, dtype));
    } else {
      run = std::min(run, std::ssize(gathered) - filled);
      for (int64_t i = 0; i < run; ++i) gathered[filled + i] = data[i * inner.stride];
      filled += run;
      if (filled == std::ssize(gathered) || run == left) {
        summary = summary.join(scan(gathered.data(), std::exchange(filled, 0), dtype));
      }
    }
    left -= run;
    index[0] += run;
    data += run * inner.stride;
    for (size_t i = 0; i + 1 < axes.size() && index[i] == axes[i].size; ++i) {
      data += axes[i + 1].stride - axes[i].size * axes[i].stride;
      index[i] = 0;
      ++index[i + 1];
    }
  }
  return summary;
}

template <typename Element>
Summary scan_strided(const at::Tensor& tensor) {
  const auto* data = static_cast<const Element*>(tensor.const_data_ptr());
  const DType dtype = from_torch(tensor.scalar_type());
  const Axes axes = axes_of(tensor);
  int64_t count = 1;
  for (const Axis axis : axes) count *= axis.size;
  Summary all;
  std::mutex mutex;
  at::parallel_for(0, count, kBytesPerThread / sizeof(Element), [&](int64_t begin, int64_t end) {
    const Summary part = scan_elements(data, axes, begin, end, dtype);
    const std::scoped_lock lock(mutex);
    all = all.join(part);
  });
  return all;
}

/// The same numbers as a dense float tensor.
at::Tensor as_floats(const at::Tensor& tensor) {
  const at::NoGradGuard no_grad;
  if (tensor.is_quantized()) return tensor.dequantize();
  if (tensor.is_nested() || tensor.is_sparse_csr()) return tensor.values();
  if (tensor.is_sparse()) return tensor._values();
  if (tensor.layout() != at::kStrided) return tensor.to_dense();
  if (tensor.is_complex()) return at::view_as_real(tensor.resolve_conj());
  return tensor.resolve_neg().to(at::kDouble).clone();
}

}  // namespace

Summary probe(const at::Tensor& tensor) {
  if (!tensor.defined() || tensor.numel() == 0 || tensor.is_meta()) return {};
  // A subclass that is written in Python may have no memory of its own.
  if (tensor.key_set().has(c10::DispatchKey::Python)) return {};
  if (!tensor.is_cpu()) return probe(tensor.detach().cpu());
  if (tensor.layout() == at::kStrided && !tensor.is_nested() && !tensor.is_neg() &&
      !tensor._is_zerotensor()) {
    switch (tensor.scalar_type()) {
      case at::kHalf:
      case at::kBFloat16:
        return scan_strided<int16_t>(tensor);
      case at::kFloat:
        return scan_strided<int32_t>(tensor);
      case at::kDouble:
        return scan_strided<int64_t>(tensor);
      default:
        break;
    }
  }
  return probe(as_floats(tensor));
}

}  // namespace torchvet

#include "runtime/elements.h"

#include <ATen/ops/view_as_real.h>

namespace torchvet {
namespace {

bool is_plain(const at::Tensor& tensor) {
  return tensor.layout() == at::kStrided && !tensor.is_nested() && !tensor._is_zerotensor();
}

}  // namespace

bool has_numbers(const at::Tensor& tensor) {
  constexpr c10::DispatchKeySet kWrappers({c10::DispatchKey::Python, c10::DispatchKey::Batched,
                                           c10::DispatchKey::FuncTorchBatched,
                                           c10::DispatchKey::FuncTorchGradWrapper});
  if (!tensor.defined() || tensor.key_set().has_any(kWrappers) || tensor.is_meta()) return false;
  // A live check's stand-in device borrows the IPU's name.
  if (tensor.numel() == 0 || tensor.is_ipu()) return false;
  if (!is_plain(tensor) || !(tensor.is_cpu() || tensor.is_cuda())) return true;
  return tensor.has_storage() && tensor.storage().data() != nullptr;
}

std::optional<Element> element_of(const at::Tensor& tensor) {
  if (!is_plain(tensor) || tensor.is_neg()) return std::nullopt;
  switch (tensor.scalar_type()) {
    case at::kHalf:
      return Element::Float16;
    case at::kBFloat16:
      return Element::BFloat16;
    case at::kFloat:
      return Element::Float32;
    case at::kDouble:
      return Element::Float64;
    case at::kBool:
    case at::kByte:
      return Element::UInt8;
    case at::kChar:
      return Element::Int8;
    case at::kShort:
      return Element::Int16;
    case at::kInt:
      return Element::Int32;
    case at::kLong:
      return Element::Int64;
    default:
      return std::nullopt;
  }
}

at::Tensor readable(const at::Tensor& tensor) {
  if (element_of(tensor)) return tensor;
  const Unobserved unobserved;
  if (tensor.is_quantized()) return tensor.dequantize();
  if (tensor.is_nested() || tensor.key_set().has(c10::DispatchKey::SparseCsr))
    return readable(tensor.values());
  if (tensor.is_sparse()) return readable(tensor._values());
  if (tensor.layout() != at::kStrided) return readable(tensor.to_dense());
  if (tensor.is_neg() || tensor.is_conj()) return readable(tensor.resolve_conj().resolve_neg());
  if (tensor._is_zerotensor()) return readable(tensor.new_zeros(tensor.sizes()));
  if (tensor.is_complex()) return at::view_as_real(tensor);
  if (c10::isFloat8Type(tensor.scalar_type())) return tensor.to(at::kFloat);
  if (c10::isBarebonesUnsignedType(tensor.scalar_type()) && tensor.element_size() > 1)
    return tensor.to(tensor.element_size() == 8 ? at::kDouble : at::kLong);
  return tensor.reshape(-1).contiguous().view(
      at::kByte);  // Packed formats, which ATen cannot convert.
}

Axes axes_of(const at::Tensor& tensor, Fingerprint fingerprint) {
  const bool ordered = fingerprint == Fingerprint::Yes;
  uint32_t step = ordered ? weights::kSpread : 0;
  if (tensor.is_contiguous()) return {{tensor.numel(), 1, step}};
  Axes axes;
  for (int64_t dim = tensor.dim() - 1; dim >= 0; --dim) {
    const int64_t size = tensor.size(dim);
    if (size > 1 && (ordered || tensor.stride(dim) != 0))
      axes.push_back({size, tensor.stride(dim), step});
    step *= static_cast<uint32_t>(size);
  }
  // A broadcast axis goes last.
  std::ranges::sort(axes, {}, [](Axis axis) { return static_cast<uint64_t>(axis.stride - 1); });
  Axes merged;
  for (const Axis axis : axes) {
    Axis* last = merged.empty() ? nullptr : &merged.back();
    if (last && last->size * last->stride == axis.stride &&
        static_cast<uint32_t>(last->size) * last->step == axis.step) {
      last->size *= axis.size;
    } else {
      merged.push_back(axis);
    }
  }
  if (merged.empty()) merged.push_back({1, 1, 0});
  return merged;
}

}  // namespace torchvet

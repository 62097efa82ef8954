#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/record_function.h>
#include <llvm/ADT/SmallVector.h>

#include <optional>

#include "bridge/interception.h"
#include "runtime/tally.h"

namespace torchvet {

/// While one lives, operators are seen by neither autograd, autocast, a trace nor any observer.
class Unobserved {
  c10::impl::ExcludeDispatchKeyGuard keys_{
      c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset |
      c10::python_ks |
      c10::DispatchKeySet({c10::DispatchKey::Tracer,
                           c10::DispatchKey::FuncTorchDynamicLayerFrontMode,
                           c10::DispatchKey::FuncTorchDynamicLayerBackMode})};
  at::DisableRecordFunctionGuard observers_;
  Interception interceptor_{nullptr};
};

/// False if the tensor is undefined or empty, or has no numbers behind it: a meta or fake tensor, a
/// wrapper, or one whose storage was freed.
bool has_numbers(const at::Tensor& tensor);

/// Nothing unless the tensor's memory can be read as it is.
std::optional<Element> element_of(const at::Tensor& tensor);

/// The same numbers, on the same device, in a tensor that has an `element_of`. Of a sparse tensor
/// these are the stored ones.
at::Tensor readable(const at::Tensor& tensor);

using Axes = llvm::SmallVector<Axis, 6>;

/// From the smallest stride up, and at least one. Order and repeats matter only to a fingerprint,
/// so without one any permutation of a dense tensor becomes one axis, and a broadcast one vanishes.
Axes axes_of(const at::Tensor& tensor, Fingerprint fingerprint);

}  // namespace torchvet

#pragma once

#include <ATen/core/Tensor.h>
#include <llvm/ADT/ArrayRef.h>
#include <llvm/ADT/STLFunctionalExtras.h>

#include "bridge/operators.h"

namespace torchvet {

inline c10::ScalarType to_torch(DType dtype) { return static_cast<c10::ScalarType>(dtype); }
inline DType from_torch(c10::ScalarType dtype) { return static_cast<DType>(dtype); }

Type type_of(const at::Tensor& tensor);
/// What a static type says of its values.
Type type_of(const c10::Type& type);

/// Nothing for a value that is or holds a tensor, a dict or an object.
std::optional<Operand> literal_of(const c10::IValue& value);

using ValueLookup = llvm::function_ref<c10::IValue(const Value&)>;

/// A list takes the type of its elements.
c10::IValue to_ivalue(const Operand& operand, ValueLookup lookup);

/// The arguments as the operator's kernel wants them, with every device replaced by `device`.
/// Arguments that are left out take their defaults.
Stack stack_for(const TorchOperator& op, llvm::ArrayRef<Argument> arguments, ValueLookup lookup,
                c10::Device device);

/// Spreads out the lists among an operator's results, unless the node keeps them whole.
Stack spread_results(Stack results, const Node& node);

/// The elements of a list or tuple, the keys and values of a dict in turn, or an object's
/// attributes. Anything else has none.
Stack elements_of(const c10::IValue& container);

/// An entry for each value, undefined unless that is a tensor.
std::vector<at::Tensor> tensors_or_undefined(const Stack& values);

/// A copy of nested tuples, lists and dicts with `leaf` applied to everything else. `path` is
/// extended by each index or key, as in `batch.image`.
c10::IValue map_leaves(
    const c10::IValue& value, const std::string& path,
    llvm::function_ref<c10::IValue(const c10::IValue&, const std::string&)> leaf);

}  // namespace torchvet

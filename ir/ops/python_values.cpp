// Operators on Python numbers, sizes, lists and dicts, and those that only check or log.

#include "ir/ops/bounds.h"
#include "ir/ops/families.h"

namespace torchvet::ops {
namespace {

/// A size that the graph computes is one that the frontend could not settle.
void size(Call& call) {
  const Type& type = call.type(0);
  const auto* dim = call.operand(1).as<int64_t>();
  const int64_t known = dim == nullptr ? type.count() : type.size(*dim);
  const double fewest = may_be_empty(known) || !type.is_tensor() ? 0 : 1;
  call.give(Range::between(fewest, most(kUnknownSize))).opaque = known != kDataDependentSize;
}

void unknown_number(Call& call) {
  for (size_t i = 0; i < call.result_count(); ++i) {
    call.give(Range::finite(call.dtype(i)), i).opaque = true;
  }
}

/// A container stands for all its elements at once.
void elements(Call& call) {
  Range all;
  for (unsigned i = 0; i < call.node().arguments.size(); ++i) {
    if (!call.node().spec->shape_operands.has(call.node(), i)) all |= call.in(i);
  }
  for (size_t i = 0; i < call.result_count(); ++i) call.result(i).range = all;
}

void converted(Call& call) {
  const Range& x = call.in(0);
  call.give(x);
  if (call.dtype() == DType::Int64 && !x.is_finite()) {
    call.hazard({.kind = Hazard::Kind::Inherited, .region = x.non_finite_part()});
  }
}

}  // namespace

OpFamily python_values() {
  return {
      OpSpec("size sym_size numel sym_numel len", size).shape_only({0}),
      OpSpec("dim stride sym_stride storage_offset sym_storage_offset element_size is_contiguous "
             "is_floating_point is_complex is_same_size prim::dtype prim::device prim::layout "
             "prim::type prim::is_cuda prim::is_cpu prim::is_meta prim::is_nested prim::is_sparse "
             "prim::is_mkldnn prim::is_quantized prim::requires_grad __is__ __isnot__ __contains__ "
             "__range_length __derive_index ir::isinstance",
             unknown_number)
          .exact()
          .shape_only({0, 1}),
      OpSpec("item _local_scalar_dense Int Float Bool IntImplicit FloatImplicit ScalarImplicit "
             "is_nonzero",
             converted)
          .movement()
          .no_gradient(),
      OpSpec("ir::list ir::tuple ir::dict ir::unpack ir::cast list append extend reverse values "
             "keys items dict update add.t copy.t prim::max.self_int prim::max.self_float "
             "prim::min.self_int prim::min.self_float",
             elements)
          .movement(),
      OpSpec("__getitem__ select.t get pop insert _set_item prim::TupleIndex mul.left_t", elements)
          .movement()
          .shape_only({1}),
      OpSpec("ir::updated",
             [](Call& call) {
               call.give(call.may_be_off(2) ? call.in(0).join(call.in(1)) : call.in(1));
             })
          .movement()
          .moves_to(0),
      OpSpec("ir::custom", converted).exact().moves_to(0),
      OpSpec("slice.t", elements).movement().shape_only({1, 2, 3}),
      OpSpec("format str device ir::raise ir::store ir::escape _assert_scalar _assert_async "
             "_assert_tensor_metadata "
             "sym_constrain_range sym_constrain_range_for_size _linalg_check_errors",
             [](Call&) {})
          .exact()
          .shape_only({0, 1, 2, 3}),
  };
}

}  // namespace torchvet::ops

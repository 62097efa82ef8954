// Views, copies, conversions, joins and gathers: each result element is an operand's, or a filler.

#include "ir/ops/bounds.h"
#include "ir/ops/families.h"

namespace torchvet::ops {
namespace {

void same_values(Call& call) { call.give_all(call.in(0)); }
void zero_filled(Call& call) { call.give(with_zero(call.in(0))); }

/// Keeps each element at its position, so facts about rows and matrices still hold.
Transfer converted(int source) {
  return [source](Call& call) {
    const Abstract& x = call.abstract(source);
    const DType dtype = call.dtype();
    Abstract& result = call.give(is_complex(dtype) ? with_zero(x.range) : x.range);
    const bool broadcasts = source != 0 && call.type(source).shape != call.type(0).shape;
    for (const Row& row : x.rows) {
      const double total = is_integral(dtype) || broadcasts
                               ? kInf
                               : row.total * (1 + epsilon(dtype)) +
                                     denormal_error(row.dims, call.node().results[0]->type);
      result.rows.push_back({row.dims, row.some.rounded(dtype), total});
    }
    if (dtype == call.type(source).dtype) result.eigenvalue_floor = x.eigenvalue_floor;
  };
}

/// Keeps the facts about rows whose dimensions, and all after them, come through whole.
void reshaped(Call& call) {
  same_values(call);
  if (call.result_count() != 1) return;
  const Type& from = call.type(0);
  const Type& to = call.node().results[0]->type;
  const Dims cut = call.node().is_any_of("select slice narrow") ? call.dims(1) : 0;
  const bool drops_dim = call.node().is_any_of("select");
  if (!from.shape || !to.shape) return;
  for (const Row& row : call.abstract(0).rows) {
    bool intact = row.dims != kAllDims;
    int64_t dim = -1;
    for (Dims rest = row.dims; intact && rest != 0; rest >>= 1, --dim) {
      const bool is_cut = (cut >> (-1 - dim) & 1) != 0;
      intact = from.size(dim) > 0 && from.size(dim) == to.size(dim) && !(is_cut && drops_dim);
    }
    if (intact) call.result().rows.push_back(row);
  }
}

void padded(Call& call) {
  const bool constant = call.text("mode").empty() || call.text("mode") == "constant";
  call.give(constant ? call.in(0).join(call.in_or("value", 0)) : call.in(0));
}

void diagonal(Call& call) {
  const Abstract& matrix = call.abstract(0);
  const bool main =
      call.in_or("offset", 0) == Range::point(0) && call.type(0).shape &&
      (call.type(0).shape->size() == 2 || (call.dims("dim1") | call.dims("dim2")) == Dims{3});
  const Range floor = Range::between(matrix.eigenvalue_floor, kInf).join(Range::non_finite());
  call.give(main ? matrix.range.meet(floor) : matrix.range);
}

/// `triu` and `tril` keep the last column and the first: so each row keeps an element, or a zero.
void triangle(Call& call) {
  Abstract& result = call.give(with_zero(call.in(0)));
  const bool upper = call.node().is_any_of("triu");
  const Range offset = call.in_or(1, 0);
  if (!offset.is_point()) return;
  const bool fits = call.type(0).size(-2) > 0 && call.type(0).size(-2) <= call.type(0).size(-1);
  if (upper ? offset.low() > 0 : (offset.low() < 0 && fits)) {
    result.rows.push_back({kLastDim, Range::point(0)});
  } else if (upper ? fits : offset.low() >= 0) {
    result.rows.push_back({kLastDim, call.in(0)});
  }
}

void sorted(Call& call) {
  const Dims dims = call.has("dim") ? call.dims() : kLastDim;
  Abstract& values = call.give(call.in(0));
  const bool keeps_largest = !call.node().is_any_of("topk") || !call.may_be_off("largest");
  const Range some = call.abstract(0).some_along(dims);
  if (keeps_largest && dims != 0 && !some.minus_inf) {
    const Range above = Range::between(some.low(), kInf).join(Range::point(kNaN));
    values.rows.push_back({dims, call.in(0).meet(above), call.abstract(0).total_along(dims)});
  }
  call.give(up_to(std::max(0.0, most(count_along(dims, call.type(0))) - 1)), 1);
}

void unique(Call& call) { call.give(call.in(0)); }

void embedding_bag(Call& call) {
  const Range terms = times(call.in(0), call.in_or("per_sample_weights", 1).join(Range::point(1)));
  call.give(partial_sum_of(terms.widened(slack(call)), call.type(1).count(), call).hull());
  for (size_t i = 1; i < call.result_count(); ++i) call.give(Range::finite(call.dtype(i)), i);
}

OpSpec moves(std::string_view names, Transfer transfer = same_values) {
  return OpSpec(names, std::move(transfer)).movement();
}

}  // namespace

OpFamily movement() {
  return {
      moves("alias alias_copy clone contiguous lift lift_fresh lift_fresh_copy positive "
            "resolve_conj resolve_neg pin_memory _to_copy requires_grad cpu cuda to_dense",
            converted(0)),
      moves("detach detach_copy prim::data", converted(0)).no_gradient(),
      moves("to type_as", converted(0)).shape_only({"other"}).moves_to("other"),
      moves("copy", converted(1)).shape_only({0}).moves_to(0),
      moves("view view_copy _unsafe_view reshape _reshape_alias flatten unflatten ravel squeeze "
            "squeeze_copy unsqueeze unsqueeze_copy expand expand_copy broadcast_to select "
            "select_copy slice slice_copy narrow narrow_copy atleast_1d atleast_2d atleast_3d",
            reshaped),
      moves("view_as reshape_as expand_as", reshaped).shape_only({1}).on_host({1}),
      OpSpec("view.dtype view_copy.dtype",
             [](Call& call) { call.give(Range::finite(call.dtype())).opaque = true; })
          .no_gradient(),
      moves("t t_copy transpose transpose_copy swapaxes swapdims permute permute_copy movedim "
            "moveaxis mT mH numpy_T matrix_H adjoint flip fliplr flipud roll rot90 repeat tile "
            "unfold unfold_copy as_strided as_strided_copy pixel_shuffle pixel_unshuffle "
            "channel_shuffle native_channel_shuffle real view_as_real view_as_complex msort"),
      moves("conj _conj conj_physical imag _neg_view",
            [](Call& call) { call.give(call.in(0).join(call.in(0).negated())); }),
      moves("complex", [](Call& call) { call.give(call.in(0).join(call.in(1))); }),
      moves("split split_copy split_with_sizes split_with_sizes_copy unsafe_split "
            "unsafe_split_with_sizes unsafe_chunk "
            "chunk hsplit vsplit dsplit unbind unbind_copy broadcast_tensors meshgrid"),
      moves("tensor_split").on_host({1}),
      moves("cat concat concatenate stack hstack vstack dstack row_stack column_stack "
            "cartesian_prod combinations"),
      moves("gather index_select take take_along_dim masked_select embedding"),
      moves("index _unsafe_index").on_host({1}),
      moves("_unsafe_masked_index",
            [](Call& call) { call.give(call.in(0).join(call.in("fill"))); }),
      moves("repeat_interleave",
            [](Call& call) {
              if (call.has(1) && call.operand("repeats") != call.operand(0)) same_values(call);
            }),
      moves("diagonal diagonal_copy linalg_diagonal", diagonal),
      moves("triu tril", triangle),
      moves("diag diagflat diag_embed block_diag im2col max_unpool2d max_unpool3d", zero_filled),
      moves("pad constant_pad_nd", padded),
      moves("reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d "
            "replication_pad2d replication_pad3d upsample_nearest1d upsample_nearest2d "
            "upsample_nearest3d _upsample_nearest_exact1d _upsample_nearest_exact2d "
            "_upsample_nearest_exact3d"),
      moves("pad_sequence _pad_packed_sequence",
            [](Call& call) { call.give(call.in(0).join(call.in_or("padding_value", 0))); })
          .on_host({"batch_sizes"}),
      moves("_pack_padded_sequence", unique).on_host({"lengths"}),
      moves("sort topk", sorted),
      moves("unique_dim unique_consecutive _unique _unique2", unique).no_gradient(),
      OpSpec("embedding_bag _embedding_bag _embedding_bag_forward_only", embedding_bag),
      OpSpec("embedding_renorm", [](Call& call) { call.give(with_zero(call.in(0)).hull()); }),
  };
}

}  // namespace torchvet::ops

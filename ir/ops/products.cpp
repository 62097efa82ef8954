// Matrix products and convolutions.

#include "ir/ops/bounds.h"
#include "ir/ops/families.h"

namespace torchvet::ops {
namespace {

/// Under autocast the operands are converted first, and a small one may become 0.
Range operand(const Call& call, Arg arg) {
  const Range& given = call.in(arg);
  return call.node().autocast ? given.join(given.rounded(call.dtype()).finite_part()) : given;
}

Range matrix_product(const Call& call, int left, int right) {
  const Range b = operand(call, right);
  const Range sums = dot(operand(call, left), b, call.type(left).size(-1), call);
  // Rows that add up to 1, as a softmax's do, only average the right side.
  const double total = call.abstract(left).total_along(kLastDim);
  if (total == kInf) return sums;
  const double denormals = denormal_error(kLastDim, call.type(left));
  return sums.meet(Range::symmetric(total * b.magnitude() * (1 + slack(call)) * 1.001 + denormals));
}

void give_with_bias(Call& call, const Range& sums, const Range& bias) {
  call.give(plus(sums, roughly(bias, call)).join(bias.empty() ? sums : Range{}));
}

void linear(Call& call) {
  const int64_t features = call.type(1).size(-1);
  give_with_bias(call, dot(operand(call, 0), operand(call, 1), features, call), call.in(2));
}

/// beta * self + alpha * product.
void give_scaled(Call& call, const Range& product) {
  give_with_bias(call, roughly(times(product, call.in_or("alpha", 1)), call),
                 times(call.in(0), call.in_or("beta", 1)));
}

void convolution(Call& call) {
  const Type& weight = call.type(1);
  const bool transposed =
      call.may_be_on("transposed") || call.node().base_name().starts_with("conv_transpose");
  const int64_t kernels = weight.size(transposed ? 1 : 0);
  const int64_t terms = weight.count() > 0 && kernels > 0 ? weight.count() / kernels : kUnknownSize;
  // Padding and strides leave out some terms.
  const Range sums = dot(with_zero(operand(call, 0)), operand(call, 1), terms, call);
  give_with_bias(call, sums, call.in(2));
  if (transposed) hold(call, sums);  // It adds up overlapping patches.
}

/// Bounds a chain of products over a list of tensors, which the kernel takes pair by pair.
Transfer chained(Arg list) {
  return [list](Call& call) {
    const auto* factors = call.operand(list).as<Operand::List>();
    if (factors == nullptr) return;
    Range product = Range::point(1);
    int64_t terms = 1;
    for (const Operand& factor : *factors) {
      product = times(product, call.in(list).hull());
      terms = multiply_sizes(
          terms, factor.value() == nullptr ? kUnknownSize : factor.value()->type.count());
    }
    const int64_t results = call.node().results[0]->type.count();
    if (terms > 0 && results > 0) terms = std::max<int64_t>(terms / results, 1) + 1;
    const Range sums = dot(with_zero(product), Range::point(1), terms, call);
    call.give(sums);
    hold(call, sums);
  };
}

}  // namespace

OpFamily products() {
  const auto contraction = [](Call& call) {
    const int64_t terms = std::max(call.type(0).count(), call.type(1).count());
    call.give(dot(with_zero(call.in(0)), call.in(1), terms, call));
    hold(call, times(call.in(0), call.in(1)));  // Some multiply first and add afterwards.
  };
  return {
      OpSpec("linear", linear).layer(),
      OpSpec("matmul linalg_matmul mm bmm mv dot vdot _grouped_mm",
             [](Call& call) { call.give(matrix_product(call, 0, 1)); })
          .layer(),
      OpSpec("addmm baddbmm addmv",
             [](Call& call) { give_scaled(call, matrix_product(call, 1, 2)); })
          .layer(),
      OpSpec("addbmm",
             [](Call& call) {
               give_scaled(call, sum_of(matrix_product(call, 1, 2), call.type(1).size(0), call));
             }),
      OpSpec("addr", [](Call& call) { give_scaled(call, dot(call.in(1), call.in(2), 1, call)); }),
      OpSpec("outer ger kron", [](Call& call) { call.give(dot(call.in(0), call.in(1), 1, call)); }),
      OpSpec("inner tensordot linalg_vecdot", contraction),
      OpSpec("cross linalg_cross",
             [](Call& call) {
               const Range products = dot(call.in(0), call.in(1), 1, call);
               call.give(minus(products, products));
               hold(call, products);
             }),
      OpSpec(
          "bilinear",
          [](Call& call) {
            const Range pairs = times(call.in(0), call.in(1));
            const int64_t terms = count_along(Dims{3}, call.type(2));
            hold(
                call,
                dot(call.in(0), call.in(2), terms, call).join(dot(pairs, call.in(2), terms, call)));
            give_with_bias(call, dot(pairs, call.in(2), terms, call), call.in(3));
          })
          .layer(),
      OpSpec("einsum", chained(1)),
      OpSpec("linalg_multi_dot", chained(0)),
      OpSpec("convolution _convolution _convolution_mode conv1d conv2d conv3d conv_transpose1d "
             "conv_transpose2d conv_transpose3d",
             convolution)
          .layer(),
  };
}

}  // namespace torchvet::ops

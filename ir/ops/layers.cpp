// Pooling, resampling, attention, recurrent layers and Fourier transforms.

#include "ir/ops/bounds.h"
#include "ir/ops/families.h"

namespace torchvet::ops {
namespace {

void max_pool(Call& call) {
  call.give(call.in(0));
  call.give(up_to(most(call.type(0).count())), 1);
}

void average_pool(Call& call) {
  const bool adaptive = call.node().base_name().contains("adaptive");
  const Range terms = adaptive || !call.may_be_on("padding") ? call.in(0) : with_zero(call.in(0));
  const int64_t count = call.type(0).count();
  if (call.node().is_any_of("adaptive_avg_pool3d _adaptive_avg_pool3d")) {  // It adds in the dtype.
    hold(call, sum_of(terms, count_along(Dims{7}, call.type(0)), call));
  }
  if (call.has("divisor_override")) {
    call.give(times(partial_sum_of(terms, count, call), Range::symmetric(1)));
  } else {
    // Windows differ in size, and the smallest holds one element.
    call.give(mean_of(terms, count, call)
                  .join(terms.hull().widened(terms.magnitude() == 1 ? 0 : slack(call))));
  }
}

/// The weights of an interpolation add up to 1; those of a cubic one can be negative.
void interpolate(Call& call, Range values, bool cubic) {
  if (cubic) {
    const double overshoot = values.high() - values.low() + values.magnitude() * 0.01;
    values = plus(values, Range::symmetric(std::min(overshoot, 1e308)));
  }
  call.give(roughly(values.hull().widened(3 * slack(call)), call));
}

void grid_sample(Call& call) {
  interpolate(call, with_zero(call.in(0)), call.in(2).contains(2));
  const Type& image = call.type(0);
  const double longest =
      std::max({most(image.size(2)), most(image.size(-2)), most(image.size(-1))});
  hold(call, up_to((call.in(1).magnitude() + 1) * longest));  // The position in pixels.
}

void attention(Call& call) {
  const double kept = 1 - call.in_or("dropout_p", 0).high();
  const Range averages = with_zero(call.in(2)).hull().widened(slack(call) + 1e-3);
  call.give(kept > 0 ? roughly(times(averages, Range::between(1, 1 / kept)), call)
                     : Range::point(0));
}

/// The largest element among all the call's float operands.
double reach_of(const Call& call) {
  double reach = 1;
  for (unsigned i = 0; i < call.node().arguments.size(); ++i) {
    const bool is_data = !call.operand(i).number() && !is_integral(call.type(i).dtype);
    if (is_data) reach = std::max(reach, call.in(i).magnitude());
  }
  return reach;
}

/// The fused inference kernels, whose softmax has no guard for a row that is masked throughout.
void fused_attention(Call& call) {
  any_finite(call);
  const double width = most(call.type(0).size(-1));
  const double projected = (width + 1) * reach_of(call) * reach_of(call);
  hold(call, up_to(width * projected * projected));
  const Range some = call.abstract("mask").some_along(kLastDim);
  if (some.without_zero().empty()) return;
  call.hazard({.kind = Hazard::Kind::Undefined,
               .operand = call.index("mask"),
               .yields = Range::point(kNaN),
               .cause = "get a row that is masked throughout",
               .excuse = Hazard::Excuse::UnlessDeclared});
}

/// Bounds the sums that a recurrent layer's gates take, given what its state holds.
Range gate_inputs(const Call& call, const Range& hidden) {
  Range weights;
  for (const char* name : {"params", "w_ih", "w_hh", "b_ih", "b_hh"}) weights |= call.in(name);
  const double inputs = most(call.type(0).size(-1)) * call.in(0).magnitude();
  // A stacked layer reads the state of both directions besides its own.
  const double states =
      3 * most(call.node().results.back()->type.size(-1)) * hidden.join(call.in("hx")).magnitude();
  return up_to((inputs + states + 2) * weights.magnitude());
}

/// Each direction of each layer has two weights, two biases or none, and perhaps a projection.
bool may_project(const Call& call) {
  const auto* weights = call.operand("params").as<Operand::List>();
  const auto layers = call.operand("num_layers").number();
  if (weights == nullptr || !layers) return true;
  const double cells = *layers * (call.may_be_on("bidirectional") ? 2 : 1);
  return static_cast<double>(weights->size()) != cells * (call.may_be_on("has_biases") ? 4 : 2);
}

/// The first state, which lies in `hx`, fades but can stay in the result.
void recurrent(Call& call) {
  const Node& node = call.node();
  const bool is_lstm = node.is_any_of("lstm lstm_cell");
  Range hidden = Range::symmetric(1);
  if (node.is_any_of("gru gru_cell")) {
    hidden |= call.in("hx");
    if (call.in("hx").magnitude() > 1) hidden = hidden.widened(slack(call));
  }
  if (node.is_any_of("rnn_relu rnn_relu_cell")) hidden = Range::finite(call.dtype()).absolute();
  if (node.is_any_of("lstm") && may_project(call)) hidden = Range::finite(call.dtype());
  call.give_all(hidden.hull());
  hold(call, gate_inputs(call, hidden));
  if (!is_lstm) return;
  const double cell = call.in("hx").magnitude() + most(call.type(0).count());
  call.give(Range::symmetric(cell).finite_part().widened(slack(call)), call.result_count() - 1);
}

}  // namespace

OpFamily layers() {
  return {
      OpSpec("max_pool1d max_pool2d max_pool3d max_pool1d_with_indices max_pool2d_with_indices "
             "max_pool3d_with_indices adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d "
             "fractional_max_pool2d fractional_max_pool3d",
             max_pool)
          .movement(),
      OpSpec("avg_pool1d avg_pool2d avg_pool3d adaptive_avg_pool1d adaptive_avg_pool2d "
             "adaptive_avg_pool3d _adaptive_avg_pool2d _adaptive_avg_pool3d",
             average_pool),
      OpSpec("upsample_linear1d upsample_bilinear2d upsample_trilinear3d _upsample_bilinear2d_aa",
             [](Call& call) { interpolate(call, call.in(0), false); }),
      OpSpec("upsample_bicubic2d _upsample_bicubic2d_aa",
             [](Call& call) { interpolate(call, call.in(0), true); }),
      OpSpec("grid_sampler grid_sampler_2d grid_sampler_3d", grid_sample),
      OpSpec("affine_grid_generator",
             [](Call& call) { call.give(dot(call.in(0), Range::symmetric(1), 4, call)); }),
      // A fully masked row gives zeros, with a finite gradient.
      OpSpec("scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu", attention)
          .mask({"attn_mask"}),
      OpSpec("_native_multi_head_attention _transformer_encoder_layer_fwd", fused_attention)
          .mask({"mask"})
          .layer(),
      OpSpec("lstm gru rnn_tanh rnn_relu lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell", recurrent)
          .on_host({"batch_sizes"})
          .layer(),
      OpSpec("fft_fft fft_fft2 fft_fftn fft_ifft fft_ifft2 fft_ifftn fft_rfft fft_rfft2 fft_rfftn "
             "fft_irfft fft_irfft2 fft_irfftn fft_hfft fft_hfft2 fft_hfftn fft_ihfft fft_ihfft2 "
             "fft_ihfftn _fft_r2c _fft_c2c _fft_c2r stft istft polar",
             any_finite),
      OpSpec("fft_fftshift fft_ifftshift", [](Call& call) { call.give(call.in(0)); }).movement(),
  };
}

}  // namespace torchvet::ops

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
  const bool adaptive = call.node().base_name().find("adaptive") != std::string_view::npos;
  const Range terms = adaptive || !call.may_be_on("padding") ? call.in(0) : with_zero(call.in(0));
  const int64_t count = call.type(0).count();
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
  call.give(values.hull().widened(4 * slack(call)));
}

void attention(Call& call) {
  const double kept = 1 - call.in_or("dropout_p", 0).high();
  const Range averages = with_zero(call.in(2)).hull().widened(slack(call) + 1e-3);
  call.give(kept > 0 ? times(averages, Range::between(1, 1 / kept)) : Range::point(0));
}

void any_finite(Call& call) {
  for (size_t i = 0; i < call.result_count(); ++i) call.give(Range::finite(call.dtype(i)), i);
}

/// The first state, which lies in `hx`, fades but can stay in the result.
void recurrent(Call& call) {
  const Node& node = call.node();
  const bool is_lstm = node.is_any_of("lstm lstm_cell");
  const bool projects = is_lstm && call.result_count() == 3 &&
                        node.results[1]->type.size(-1) != node.results[2]->type.size(-1);
  Range hidden = Range::symmetric(1);
  if (node.is_any_of("gru gru_cell")) {
    hidden |= call.in("hx");
    if (call.in("hx").magnitude() > 1) hidden = hidden.widened(slack(call));
  }
  if (node.is_any_of("rnn_relu rnn_relu_cell")) hidden = Range::finite(call.dtype()).absolute();
  if (projects) hidden = Range::finite(call.dtype());
  call.give_all(hidden.hull());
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
      OpSpec("grid_sampler grid_sampler_2d grid_sampler_3d",
             [](Call& call) { interpolate(call, with_zero(call.in(0)), call.in(2).contains(2)); }),
      OpSpec("affine_grid_generator",
             [](Call& call) { call.give(dot(call.in(0), Range::symmetric(1), 4, call)); }),
      // A fully masked row gives zeros, with a finite gradient.
      OpSpec("scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu", attention)
          .mask({"attn_mask"}),
      OpSpec("_native_multi_head_attention _transformer_encoder_layer_fwd", any_finite)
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

"""Calls for the table's names that no OpInfo reaches, or reaches only with harmless settings."""

import operator

import torch
from calls import Call
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import rnn

aten, prim = torch.ops.aten, torch.ops.prim


def x(*shape):
    return torch.randn(shape)


def unit(*shape):
    return torch.rand(shape) * 0.9 + 0.05


def index(bound, *shape):
    return torch.randint(bound, shape)


def run_extra_programs():
    """Ordinary PyTorch code, whose operators the recorder picks up."""
    packed = rnn.pack_padded_sequence(x(4, 2, 3), [4, 2])
    rnn.pad_packed_sequence(packed, padding_value=-5)
    rnn.pad_sequence([x(3, 2), x(1, 2)], padding_value=7)
    for layer in (nn.RNN(3, 4), nn.RNN(3, 4, nonlinearity="relu"), nn.GRU(3, 4, num_layers=2)):
        layer(x(5, 2, 3), x(layer.num_layers, 2, 4))
        layer(packed)
    nn.LSTM(3, 4, bidirectional=True)(x(5, 2, 3), (x(2, 2, 4), x(2, 2, 4)))
    nn.LSTM(3, 4, proj_size=2)(packed)
    for cell in (nn.RNNCell(3, 4), nn.RNNCell(3, 4, nonlinearity="relu"), nn.GRUCell(3, 4)):
        cell(x(2, 3), x(2, 4))
    nn.LSTMCell(3, 4)(x(2, 3), (x(2, 4), x(2, 4)))
    tokens, padding = x(2, 3, 4), torch.tensor([[False, False, True], [False] * 3])
    encoder = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True).eval()
    encoder(tokens, src_key_padding_mask=padding)
    encoder.self_attn(tokens, tokens, tokens)
    for window in ("bartlett", "blackman", "hamming", "hann", "kaiser"):
        getattr(torch, f"{window}_window")(9)
    torch.hamming_window(9, False, 0.2, 0.9)
    for frequencies in (torch.fft.fftfreq, torch.fft.rfftfreq):
        frequencies(6, 0.1)
    F.fold(x(1, 4, 4), (3, 3), 2)
    F.affine_grid(x(1, 2, 3), [1, 1, 3, 3], align_corners=True)
    F.interpolate(x(1, 1, 7, 7), 3, mode="bicubic", antialias=True)
    F.layer_norm(x(2, 4), [4], eps=0)
    F.batch_norm(x(4, 2), x(2), unit(2), eps=1e-12)


def kernel_calls():
    of = Call.of
    yield of(aten._batch_norm_no_update.default, x(4, 2), x(2), x(2), x(2), unit(2), 0.1, 1e-5)
    statistics = x(4, 2), x(2), x(2), x(2), unit(2)
    yield of(aten._native_batch_norm_legit_functional.default, *statistics, True, 0.1, 1e-5)
    yield of(aten._native_batch_norm_legit_no_training.default, *statistics, 0.1, 1e-5)
    for transposed in (False, True):
        settings = [1], [1], [1], transposed, [0], 1, False, False, True, True
        yield of(aten._convolution.default, x(1, 2, 5), x(2, 2, 3), x(2), *settings)
    for frames, forgives in (([6, 6], False), ([3, 6], False), ([3, 6], True)):
        labelled = x(6, 2, 3).log_softmax(2), torch.tensor([[1, 1, 2], [2, 1, 2]]), frames, [3, 2]
        yield of(aten._ctc_loss.default, *labelled, 0, forgives)
        yield from (of(aten.ctc_loss.IntList, *labelled, 0, how, forgives) for how in range(3))
    for mode in range(3):
        bags = x(5, 3), index(5, 6), torch.tensor([0, 2, 2]), False, mode
        yield of(aten._embedding_bag.default, *bags)
        yield of(aten._embedding_bag_forward_only.default, *bags)
    for op in (aten._is_all_true, aten._is_any_true):
        yield of(op.default, x(2) > 0)
    yield of(aten.unsafe_split_with_sizes.default, x(4), [1, 3])
    yield of(aten.softplus.default, x(4), 1, 1000)
    yield of(aten._efficientzerotensor.default, [2])
    yield of(aten._grouped_mm.default, x(2, 8, 8), x(2, 8, 8))
    for accumulates in (False, True):
        for put in (aten._index_put_impl_, aten._unsafe_index_put):
            yield of(put.default, x(3), [index(3, 5)], x(5), accumulates)
    yield of(aten._unsafe_index.Tensor, x(3), [index(3, 5)])
    yield of(aten._reshape_alias.default, x(2, 3), [6], [1])
    for dim in (0, 1):
        for op in (aten._weight_norm, aten._weight_norm_interface):
            yield of(op.default, x(3, 3), x(3, 1).transpose(0, dim).contiguous(), dim)
    for op in (
        *(aten._neg_view, aten._sample_dirichlet, aten._standard_gamma, aten._unique, aten.conj),
        *(aten.adjoint, aten.cpu, aten.detach_copy, aten.lift, aten.lift_fresh_copy, aten.poisson),
        *(aten.rand_like, aten.random, aten.requires_grad_, aten.to_dense, aten.det, aten.inverse),
        *(aten.slogdet, aten.nuclear_norm, aten.special_expit, aten.normal_functional),
    ):
        yield of(op.default, unit(3, 3))
    yield of(aten.binomial.default, index(9, 4).float(), unit(4))
    yield of(aten.fill_diagonal_.default, x(3, 3), 20.0)
    yield of(aten.frobenius_norm.dim, x(3, 3), [0, 1])
    yield of(aten.kron.default, x(2, 2), x(2, 3))
    yield of(aten.native_channel_shuffle.default, x(1, 4, 2, 2), 2)
    yield from (of(aten.native_dropout.default, x(9), 0.3, on) for on in (True, False, None))
    yield of(aten.randperm.default, 5)
    yield of(aten.range.step, -2.0, 5.0, 0.5)
    yield of(aten.select_copy.int, x(2, 3), 0, 1)
    yield of(aten.slice_copy.Tensor, x(2, 3), 1, 1)
    yield of(aten.slice_scatter.default, x(2, 3), x(2, 2), 1, 1)
    yield of(aten.split_copy.Tensor, x(4), 3)
    yield of(aten.view.dtype, x(4), torch.int32)
    yield of(aten.view_copy.dtype, index(9, 4), torch.float64)
    for name in ("and", "or", "xor", "ixor", "lshift", "rshift"):
        yield of(getattr(aten, f"__{name}__").Tensor, index(9, 4), index(5, 4))
    for name in ("and", "or", "xor"):
        yield of(getattr(aten, f"__{name}__").Tensor, x(4) > 0, x(4) > 0)
    for exponent in (-2, -1, -0.5, 0, 0.3, 0.5, 1, 1.5, 2, 3):
        yield of(aten.pow.Tensor_Scalar, x(5), exponent)
    for dtype in (torch.float16, torch.bfloat16, torch.int32, torch.uint8, torch.bool):
        yield of(aten.to.dtype, x(5), dtype)
        yield of(aten.type_as.default, x(5), x(5).to(dtype))
        yield of(aten.copy_.default, x(5).to(dtype), x(5))


def python_calls():
    """What TorchScript does with numbers and sizes."""
    of = Call.of
    for op in (aten.Bool.Tensor, aten.Float.Tensor, aten.Int.Tensor, aten.FloatImplicit.default):
        yield of(op, x())
    yield of(aten.IntImplicit.default, index(9))
    yield of(aten.ScalarImplicit.default, x())
    for op in (
        *(aten.dim, aten.element_size, aten.is_complex, aten.is_contiguous, aten.is_floating_point),
        *(aten.numel, aten.size, aten.storage_offset, aten.stride, aten.sym_numel),
        *(aten.sym_size, aten.sym_storage_offset, aten.sym_stride, prim.data, prim.device),
        *(prim.dtype, prim.is_cpu, prim.is_cuda, prim.is_meta, prim.is_mkldnn, prim.is_nested),
        *(prim.is_quantized, prim.is_sparse, prim.layout, prim.requires_grad),
    ):
        yield of(op.default, x(2, 3))
    for name in ("add", "sub", "mul", "div", "floordiv", "remainder", "pow", "lt", "eq"):
        yield of(getattr(aten, name).float, 2.5, -3.0)
        yield of(getattr(aten, name).int, -7, 2)
    yield of(prim.max.float, 2.5, -3.0)
    yield of(prim.min.int, 2, -3)
    for extreme in (prim.max, prim.min):
        yield of(extreme.self_int, [-2, -3])
        yield of(extreme.self_float, [2.5, 3.0])
    yield of(aten.eq.str, "same", "same")
    yield of(aten.ne.int_list, [1, 1], [1])
    yield of(prim.NumToTensor.Scalar, 2.5)
    yield of(prim.type.default, torch.device("cpu"))
    yield of(aten.tensor.float, 2.5)
    yield of(aten.as_tensor.default, x(3))
    yield of(aten.device.default, "cpu")
    yield of(aten.is_same_size.default, x(2), x(3))
    yield of(aten.__not__.default, True)
    yield of(aten.__contains__.int_list, [1, 2], 2)
    yield of(aten.__range_length.default, 9, 2, -2)
    yield of(aten.__derive_index.default, 3, 9, -4)
    yield of(aten.sym_constrain_range.default, 3)
    yield of(aten.sym_constrain_range_for_size.default, 3)
    yield of(aten._assert_async.default, torch.tensor(True))
    yield of(aten._assert_scalar.default, True, "holds")
    yield of(aten._assert_tensor_metadata.default, x(2))


def defined_calls():
    """The IR's operators and TorchScript's generic ones, each with its definition in Python."""

    def of(op, meaning, *arguments):
        overload = op if op.count(".") == 2 else f"{op}.default"
        return Call(overload, {f"a{i}": a for i, a in enumerate(arguments)}, meaning)

    parts, table = [x(2), x(3)], {"a": 2.5, "b": -3.0}
    for op in ("aten.list.t", "aten.copy.t", "aten.reverse.t"):
        yield of(op, lambda parts: parts[::-1], parts)
    for op in ("aten.add.t", "aten.extend.t"):
        yield of(op, operator.add, parts, [x(1)])
    for op in ("aten.__getitem__.t", "aten.select.t", "aten.pop.t", "prim.TupleIndex"):
        yield of(op, operator.getitem, parts, 1)
    for op in ("aten.insert.t", "aten._set_item.t"):
        yield of(op, lambda parts, i, part: [*parts[:i], part, *parts[i:]], parts, 1, x(1))
    for op in ("aten.values.str", "aten.items.str", "aten.dict.Dict_str"):
        yield of(op, lambda table: list(table.values()), table)
    yield of("aten.keys.int", list, {2: 0.5, 7: 0.25})
    yield of("aten.len.t", len, parts)
    yield of("aten.len.t", len, [])
    yield of("aten.mul.left_t", operator.mul, parts, 2)
    yield of("aten.slice.t", lambda parts, start: parts[start:], parts, 1)
    yield of("aten.append.t", lambda parts, part: [*parts, part], parts, x(1))
    yield of("aten.get.default_str", dict.get, table, "c", 9.0)
    yield of("aten.update.str", operator.or_, table, {"c": 9.0})
    yield of("aten.__is__", operator.is_, 1, None)
    yield of("aten.__isnot__", operator.is_not, 1, None)
    yield of("aten.format", str.format, "{}", 1)
    yield of("aten.str", str, 1)
    for op in ("ir.list", "ir.tuple"):
        yield of(op, lambda *parts: list(parts), x(2), x(3))
    yield of("ir.dict", lambda key, value: {key: value}, "a", x(2))
    yield of("ir.unpack", lambda parts: parts[0], [x(2)])
    yield of("ir.isinstance", lambda value, _: isinstance(value, torch.Tensor), x(2), "Tensor")
    yield of("ir.updated", lambda old, new, _: torch.cat([new, old[2:]]), x(3), x(2), False)
    yield of("ir.updated", lambda _, new, whole: new, x(3), x(3), True)
    yield of("ir.raise", lambda _: None, "message")
    yield of("ir.store", lambda _, value: None, x(2), x(2))
    yield of("ir.escape", lambda _: None, x(2))
    for op in ("ir.cast", "ir.custom", "aten.cuda", "aten.pin_memory"):  # The last two need a GPU.
        yield of(op, lambda value: value, x(2))


def extra_calls():
    return [*kernel_calls(), *python_calls(), *defined_calls()]

"""The walk of an object graph, as `tensors`, `move` and `DeviceMixin` use it."""

import collections
import dataclasses
import types
import weakref

import pytest
import torch
import torchvet
from torch import nn

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True, slots=True)
class Statistics:
    mean: torch.Tensor
    device: torch.device = torch.device("cpu")


class Touchy:
    def __init__(self):
        self.table = torch.ones(2)

    @property
    def broken(self):
        raise RuntimeError("not to be read")

    def __getattr__(self, name):
        raise RuntimeError("not to be asked")


class Hoarder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(2, 2)
        self.register_buffer("count", torch.zeros(1, dtype=torch.int64))
        self._private = torch.ones(4)
        self.nested = {"a": [(torch.ones(1), Pair(torch.ones(1), 3))], "set": {torch.ones(1)}}
        self.statistics, self.helper = Statistics(torch.ones(2)), Touchy()
        self.loose = [nn.Linear(2, 2, bias=False)]
        self.cycle = types.SimpleNamespace(owner=self, gone=weakref.proxy(Touchy()))
        self.by_parameter = {self.layer.weight: torch.ones(1)}
        self.phases = torch.tensor([1j])
        self.device, self.dtype, self.resets = torch.device("cpu"), torch.float32, []

    def reset_cache(self):
        self.resets.append("cache")

    def reset_forward_cache(self):
        self.resets.append("forward")


class MixinFirst(torchvet.DeviceMixin, Hoarder):
    pass


class MixinLast(Hoarder, torchvet.DeviceMixin):
    pass


ATTRIBUTES = {"_private", "nested.a.0.0", "nested.a.0.1.left", "nested.set.0", "statistics.mean"}
ATTRIBUTES |= {"helper.table", "loose.0.weight", "by_parameter.0", "phases"}


def test_every_tensor_is_listed_with_problems_first():
    listed = torchvet.tensors(Hoarder())
    kinds = dict.fromkeys(ATTRIBUTES, "attribute") | {"count": "buffer"}
    kinds |= {"layer.weight": "parameter", "layer.bias": "parameter"}
    assert {info.path: info.kind for info in listed} == kinds
    assert {info.path for info in listed[: len(ATTRIBUTES)]} == ATTRIBUTES
    assert str(listed).endswith("12 tensors, 9 with problems; 6 trainable elements")


def test_depth_has_no_limit():
    chain = [torch.ones(1)]
    for _ in range(3000):
        chain = [chain]
    assert [info.dtype for info in torchvet.tensors(torchvet.move(chain, dtype=torch.half))] == [
        torch.half
    ]


def test_what_collectives_refuse_has_a_name():
    model = nn.Sequential(
        nn.Linear(2, 2), nn.Sequential(nn.Linear(9, 9), nn.Linear(1, 1).to("meta"))
    )
    model[0].weight = nn.Parameter(torch.ones(2, 5)[:, 1::2])
    model.register_buffer("edges", torch.eye(2).to_sparse())
    listed = torchvet.tensors(model)
    assert {info.path: info.problems for info in listed if info.problems} == {
        "0.weight": ("not dense",),
        "edges": ("sparse",),
        "1.1.weight": ("not on cpu",),
        "1.1.bias": ("not on cpu",),
    }
    assert (listed[0].shape, listed[0].strides, listed[0].storage_offset) == ((2, 2), (5, 2), 1)
    assert listed.modules_spanning_devices == ["1"]
    assert "`1` spans several devices" in str(listed)


def test_objects_without_parameters_are_on_no_wrong_device():
    listed = torchvet.tensors({"a": torch.ones(1), "b": torch.ones(1)})
    assert not any("not on" in problem for info in listed for problem in info.problems)


MOVES = {
    "move": lambda *to: torchvet.move(Hoarder(), *to),
    "mixin first": lambda *to: MixinFirst().to(*to),
    "mixin last": lambda *to: MixinLast().to(*to),
    "plain parent": lambda *to: nn.Sequential(MixinFirst()).to(*to)[0],
}


@pytest.mark.parametrize("how", MOVES)
def test_everything_moves_and_trackers_follow(how):
    model = MOVES[how]("meta", torch.float16)
    listed = torchvet.tensors(model)
    assert len(listed) == 12
    assert {info.device.type for info in listed} == {"meta"}
    others = {info.path: info.dtype for info in listed if info.dtype != torch.float16}
    assert others == {"count": torch.int64, "phases": torch.complex64}
    assert (model.device.type, model.statistics.device.type) == ("meta", "meta")
    assert model.dtype == torch.float16
    assert model.resets == ["cache", "forward"]
    assert isinstance(model.loose[0].weight, nn.Parameter)
    assert isinstance(model.nested["a"][0][1], Pair)


@dataclasses.dataclass
class Box(torchvet.DeviceMixin):
    values: torch.Tensor
    device: str = "cpu"
    dtype: torch.dtype = torch.float32


class Plain(torchvet.DeviceMixin):
    def __init__(self, values):
        self.values, self.device, self.dtype = values, torch.device("cpu"), values.dtype


class Layer(Plain, nn.Module):
    def __init__(self, values):
        nn.Module.__init__(self)
        Plain.__init__(self, values)


@pytest.mark.parametrize("kind", [Box, Plain, Layer])
def test_the_shorthands(kind):
    held = kind(torch.ones(2))
    for name, dtype in {"half": torch.half, "double": torch.double, "float": torch.float}.items():
        assert getattr(held, name)().cpu() is held
        assert (held.values.dtype, held.dtype, str(held.device)) == (dtype, dtype, "cpu")
    held.to(device="meta").half()
    assert (held.values.is_meta, str(held.device), held.dtype) == (True, "meta", torch.half)
    with pytest.raises(torchvet.InputError, match="'gpu' is no device"):
        held.to("gpu")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_a_missing_device_moves_nothing():
    box = Box(torch.ones(1))
    with pytest.raises(torchvet.InputError, match="cuda is not available"):
        box.cuda()
    assert box.device == "cpu"


def test_aliases_stay_aliases():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    model[1].weight = weight = model[0].weight
    model.table = torch.zeros(4)
    model.more = [model.table, model.table[2:], weight.t()]
    weight.grad = torch.ones(2, 2)
    torchvet.move(model, dtype=torch.float64)
    assert model[0].weight is model[1].weight is weight
    assert model.more[0] is model.table
    model.more[1].add_(1)
    assert model.table.tolist() == [0, 0, 1, 1]
    assert model.more[2].data_ptr() == weight.data_ptr()
    model.more[2].sum().backward()
    assert (weight.grad.dtype, weight.grad.sum()) == (torch.float64, 8)
    torchvet.move(model, "meta")
    assert model[0].weight is model[1].weight
    assert model[0].weight.is_meta


@pytest.mark.parametrize(
    "build",
    [
        lambda: nn.LSTM(2, 2),
        lambda: nn.LazyLinear(2),
        lambda: torch.jit.script(nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))),
        lambda: nn.utils.parametrizations.weight_norm(nn.Linear(2, 2)),
    ],
    ids=["lstm", "lazy", "scripted", "parametrized"],
)
def test_moved_modules_run(build):
    output = torchvet.move(build(), "cpu", torch.float64)(torch.rand(3, 2, dtype=torch.float64))
    assert output[0].dtype == torch.float64


def test_tensors_and_tuples_are_returned():
    assert torchvet.move(torch.ones(1), "meta").is_meta
    assert torchvet.move((1, torch.ones(1)), "meta")[1].is_meta
    packed = torchvet.move(nn.utils.rnn.pack_sequence([torch.ones(2)]), "meta")
    assert (packed.data.is_meta, packed.batch_sizes.is_cpu) == (True, True)
    with pytest.raises(torchvet.InputError, match="no floating dtype"):
        torchvet.move([], dtype=torch.int32)

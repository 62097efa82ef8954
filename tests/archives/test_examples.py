"""The ways in which a user gives inputs."""

import collections
import dataclasses
import pathlib
import subprocess
import sys

import numpy
import pytest
import torch
from archives import Net, ir_of, refusal, saved, with_example
from harness import BIN, FORMS, check_file
from torch import nn


class TwoInputs(Net):
    def forward(self, x, weight):
        return self.fc(x) * weight.log()


@pytest.fixture(scope="module", params=FORMS)
def archive(request, tmp_path_factory):
    example = (torch.zeros(3, 4), torch.ones(3, 1))
    return saved(TwoInputs(), example, request.param, tmp_path_factory.mktemp("archive"))


@dataclasses.dataclass
class Batch:
    x: torch.Tensor
    weight: torch.Tensor


Named = collections.namedtuple("Named", "x weight")


def with_attribute(tensor):
    tensor.origin = "camera"
    return tensor


PACKINGS = {
    "tuple": lambda x, w: (x, w),
    "list": lambda x, w: [x, w],
    "dict": lambda x, w: {"weight": w, "x": x},
    "dict with more": lambda x, w: {"weight": w, "x": x, "paths": ["a.png"], "size": x.shape},
    "ordered dict": lambda x, w: collections.OrderedDict(weight=w, x=x),
    "user dict": lambda x, w: collections.UserDict(weight=w, x=x),
    "dataclass": Batch,
    "namedtuple": Named,
    "arrays": lambda x, w: (x.numpy(), w.numpy()),
    "arrays in a namedtuple": lambda x, w: Named(x.numpy(), w),
    "arrays in a dict": lambda x, w: {"n": numpy.int64(3), "x": x.numpy(), "weight": w.numpy()},
    "parameters": lambda x, w: (nn.Parameter(x), with_attribute(nn.Parameter(w))),
    "attributes": lambda x, w: (with_attribute(x), w.requires_grad_()),
    "views": lambda x, w: (torch.cat([x, x], 1)[:, 4:], w[:1].expand(3, 1)),
}


@pytest.mark.parametrize("packing", PACKINGS)
def test_example(archive, packing, tmp_path):
    example = PACKINGS[packing](torch.full((3, 4), -7.0), torch.full((3, 1), 3.0))
    ir = ir_of(archive, *with_example(tmp_path, example))
    # A guessed range reaches ten times as far as the example.
    assert "[-70, 70]" in ir and "[0, 30]" in ir


def test_dataclass_of_the_script_that_saved_it(archive, tmp_path, monkeypatch):
    monkeypatch.setattr(Batch, "__module__", "__main__")
    monkeypatch.setattr(sys.modules["__main__"], "Batch", Batch, raising=False)
    example = Batch(torch.full((3, 4), -7.0), torch.ones(3, 1))
    assert "[-70, 70]" in ir_of(archive, *with_example(tmp_path, example))


class Echo(nn.Module):
    def forward(self, pair: Named, scale: float):
        return pair.x.clone(), pair.weight.clone(), torch.ones(1) * scale


@pytest.mark.parametrize(
    "array",
    [
        numpy.arange(-3, 3, dtype=numpy.float32).reshape(2, 3) / 7,
        numpy.asfortranarray(numpy.arange(24.0).reshape(2, 3, 4)),
        numpy.arange(-300, 300, dtype=numpy.int64)[::7],
        numpy.arange(5, dtype=">i4"),
        numpy.arange(256, dtype=numpy.uint8),
        numpy.array([True, False]),
        numpy.array(1.5, dtype=numpy.float16),
        numpy.zeros((0, 2), dtype=numpy.float32),
    ],
    ids=lambda array: f"{array.dtype}{array.shape}",
)
def test_arrays_keep_their_values(array, tmp_path):
    path = saved(Echo(), (), "script", tmp_path)
    torch.save((Named(array, array), numpy.float32(0.25)), tmp_path / "given.pt")
    subprocess.run([BIN / "rerun", path, "given.pt", "0", "result.pt"], cwd=tmp_path, check=True)
    expected = torch.from_numpy(array.astype(array.dtype.newbyteorder("=")))
    outputs = torch.load(tmp_path / "result.pt", weights_only=False)[0]
    torch.testing.assert_close(outputs, [expected, expected, torch.tensor([0.25])], rtol=0, atol=0)


def test_one_tensor_as_the_example(tmp_path):
    path = saved(nn.Linear(4, 2), (), "script", tmp_path)
    assert "float32[5, 2]" in ir_of(path, *with_example(tmp_path, torch.randn(5, 4)))


def test_input_by_shape_is_enough_to_confirm(archive):
    report = check_file(archive, "--input=x=float32[3,4]", "--input=weight=float32[3,1]")
    assert [finding.verdict for finding in report.findings] == ["confirmed"]


X, W = torch.zeros(3, 4), torch.ones(3, 1)


@pytest.mark.parametrize(
    ("example", "cause"),
    [
        ((X, W, W), "3 values"),
        ((X,), "no value for `weight`"),
        ({"x": X, "wieght": W}, "`weight`"),
        ((X, "heavy"), "`weight`"),
        ((torch.zeros(3, 5), W), "5"),
        ((X.long(), W), "int64|Long"),
        ((X, pathlib.PurePosixPath("a")), "PurePosixPath"),
        (Batch(X, numpy.array(["a"])), "NumPy array of U1"),
        (nn.Linear(4, 4), "example"),
    ],
)
def test_example_that_does_not_fit(archive, example, cause, tmp_path):
    line = refusal(archive, *with_example(tmp_path, example))
    assert any(word in line for word in cause.split("|")), line


def test_example_that_torch_did_not_save(archive, tmp_path):
    numpy.save(tmp_path / "x.npy", X.numpy())
    assert "torch.save" in refusal(archive, "--example", tmp_path / "x.npy")
    assert "check the path" in refusal(archive, "--example", tmp_path / "absent.pt")


@pytest.mark.parametrize("option", ["--range=image=0:1", "--input=image=float32[3]"])
def test_unknown_input(archive, option):
    line = refusal(archive, option)
    assert "`image`" in line and "`x`" in line and "`weight`" in line

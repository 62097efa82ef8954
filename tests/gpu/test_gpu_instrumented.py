"""Instrumented archives on the device, where checks are judged at the end of a call."""

import inspect

import pytest
import torch
import torchvet as _registers_the_checks  # noqa: F401
from gpu_harness import DEVICE, needs_cuda, needs_device, waits_at_most
from harness import FORMS, ROOT, save, torchvet
from torch import nn
from torch.export.passes import move_to_device_pass

pytestmark = needs_device


class Risky(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 3, bias=False)

    def forward(self, x, y):
        level = torch.log(x)  # forward
        length = self.layer(y).square().sum(1).sqrt()  # backward
        return (level - level).sum(1) + length


def line_of(marker):
    lines, first = inspect.getsourcelines(Risky)
    return f"instrumented.py:{first + next(i for i, line in enumerate(lines) if marker in line)}"


def load(path):
    if path.suffix == ".pt2":
        return move_to_device_pass(torch.export.load(path), DEVICE).module()
    return torch.jit.load(path, map_location=DEVICE)


@pytest.fixture(autouse=True)
def plain_executor():
    with torch.jit.optimized_execution(False):
        yield


@pytest.fixture(scope="module", params=FORMS)
def model(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    path = save(Risky(), (torch.rand(2, 3), torch.rand(2, 3)), request.param, folder)
    inputs = "--input=x=float32[2,3]", "--input=y=float32[2,3]", "--range=x=0:2"
    done = torchvet("instrument", path, "-o", path.with_stem("checked"), "--all", *inputs)
    assert done.returncode == 0, done.stderr
    return load(path.with_stem("checked"))


def full(value):
    return torch.full((2, 3), value).to(DEVICE)


def test_raises_with_the_line_of_the_first_birth(model):
    with pytest.raises(
        RuntimeError, match=f"log at .*{line_of('# forward')} is infinite, and then"
    ):
        model(full(0.0), full(1.0))
    output = model(full(1.0), full(0.0))
    with pytest.raises(RuntimeError, match=f"backward .* sqrt at .*{line_of('# backward')}"):
        output.sum().backward()


def test_checks_the_inputs(model):
    with pytest.raises(RuntimeError, match=r"input `x` lies in \[3, 3\]"):
        model(full(3.0), full(1.0))
    with pytest.raises(RuntimeError, match="input `y` is NaN"):
        model(full(1.0), full(torch.nan))


def test_forgets_a_call_that_ended_in_another_error(model):
    with pytest.raises((RuntimeError, AssertionError), match="shapes|Guard|size"):
        model(full(torch.nan), torch.ones(2, 5).to(DEVICE))
    assert model(full(1.0), full(1.0)).cpu().isfinite().all()


def test_waits_once_in_forward_and_once_in_backward(model):
    ones = full(1.0)
    with waits_at_most(1):
        loss = model(ones, ones).sum()
    with waits_at_most(1):
        loss.backward()


@needs_cuda
def test_can_be_captured_in_a_graph(model):
    ones, graph = full(1.0), torch.cuda.CUDAGraph()
    with torch.no_grad():
        expected = model(ones, ones)
        with torch.cuda.graph(graph):
            output = model(ones, ones)
    graph.replay()
    assert output.equal(expected)


@pytest.mark.parametrize("name", ["version_1.pt", "version_1.pt2"])
def test_archives_of_format_1_raise(name):
    with pytest.raises(RuntimeError, match=r"log at model.py:\d+ is infinite"):
        load(ROOT / "tests" / "instrumented" / name)(torch.zeros(2).to(DEVICE))

"""`trap` and `watch` on the device."""

import copy
import inspect

import pytest
import torch
import torchvet
from corpus_cases import cases, failing_seed, triggered
from gpu_harness import DEVICE, needs_cuda, needs_device, waits_at_most
from torch import nn
from torch.utils._pytree import tree_leaves

pytestmark = needs_device


class Risky(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 3, bias=False)

    def forward(self, x, y):
        level = torch.log(x)  # forward
        length = self.layer(y).square().sum(1).sqrt()  # backward
        return (level.sum(1) * length).sum()


def line_of(marker):
    lines, first = inspect.getsourcelines(Risky)
    return first + next(i for i, line in enumerate(lines) if marker in line)


def full(value):
    return torch.full((2, 3), value).to(DEVICE)


each_fault = pytest.mark.parametrize(
    ("x", "y", "marker"), [(-1.0, 1.0, "# forward"), (2.0, 0.0, "# backward")]
)


@each_fault
def test_trap_names_the_line_on_leaving_the_block(x, y, marker):
    model, x, y = Risky().to(DEVICE), full(x), full(y)
    with pytest.raises(torchvet.NumericError) as raised, torchvet.trap(), waits_at_most(0):
        model(x, y).backward()
    assert raised.value.finding.line == line_of(marker)


@each_fault
def test_watch_raises_before_the_weights_are_ruined(x, y, marker):
    model = Risky().to(DEVICE)
    before = model.layer.weight.detach().cpu()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    with pytest.raises(torchvet.NumericError) as raised, torchvet.watch(model, optimizer):
        model(full(x), full(y)).backward()
        optimizer.step()
    assert raised.value.finding.line == line_of(marker)
    assert model.layer.weight.cpu().equal(before)


def test_watch_changes_nothing_and_waits_only_at_the_step():
    plain = Risky()
    watched, inputs = copy.deepcopy(plain).to(DEVICE), (full(2.0), full(1.0))

    def train(model, optimizer):
        for _ in range(5):
            optimizer.zero_grad()
            with waits_at_most(0):
                model(*inputs).backward()
            optimizer.step()
        return model.layer.weight.cpu()

    optimizer = torch.optim.SGD(watched.parameters(), lr=0.01)
    with torchvet.watch(watched, optimizer) as watch:
        weight = train(watched, optimizer)
    assert watch.findings == []
    assert weight.equal(train(plain.to(DEVICE), torch.optim.SGD(plain.parameters(), lr=0.01)))


@needs_cuda
def test_trap_follows_a_side_stream():
    model, x, y, side = Risky().to(DEVICE), full(-1.0), full(1.0), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with pytest.raises(torchvet.NumericError) as raised, torchvet.trap(), torch.cuda.stream(side):
        model(x, y)
    assert raised.value.finding.line == line_of("# forward")


@needs_cuda
def test_trap_leaves_a_capture_whole():
    x, graph = full(4.0), torch.cuda.CUDAGraph()
    with torchvet.trap():
        x.sqrt()
        with torch.cuda.graph(graph):
            root = x.sqrt()
        x.fill_(9)
        graph.replay()
    assert root.equal(full(3.0))


def backward(model, inputs, device):
    """Returns whether the loss and the gradients are finite."""
    model.zero_grad()
    torch.manual_seed(2)
    outputs = [y for y in tree_leaves(model(*(x.to(device) for x in inputs))) if y.requires_grad]
    loss = sum((y.float() * (torch.rand(y.shape) + 0.5).to(device)).mean() for y in outputs)
    loss.backward()
    gradients = [one.grad for one in model.parameters() if one.grad is not None]
    return all(one.cpu().isfinite().all() for one in (loss, *gradients))


@pytest.mark.parametrize(
    "case", [one for one in cases() if one.fault in ("forward", "backward")], ids=lambda c: c.name
)
def test_watch_stops_the_corpus_at_its_line_after_its_example(case):
    spoiled, trigger = triggered(case, "Faulty", failing_seed(case))
    try:
        backward(copy.deepcopy(spoiled), trigger, "cpu")
        if backward(copy.deepcopy(spoiled).to(DEVICE), trigger, DEVICE):
            pytest.skip("the trigger does not fail on this device")
    except RuntimeError as error:
        pytest.skip(f"PyTorch itself refuses it: {error!s:.80}")
    model = case.model("Faulty").to(DEVICE)
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    with pytest.raises(torchvet.NumericError) as raised, torchvet.watch(model, optimizer):
        for inputs in (case.example(), trigger):
            backward(model, inputs, DEVICE)
            optimizer.step()
            model.load_state_dict(spoiled.state_dict())
    example_is_healthy = backward(case.model("Faulty"), case.example(), "cpu")
    assert raised.value.step == 1 + example_is_healthy
    assert raised.value.finding.file == str(case.path) and raised.value.finding.line in case.lines

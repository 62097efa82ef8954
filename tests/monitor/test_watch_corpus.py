"""A watch on the corpus's faulty models, on their twins and on published architectures."""

import copy
import inspect
import traceback

import corpus_cases
import pytest
import torch
import torchvet
from torch.utils._pytree import tree_leaves

NUMERIC = [case for case in corpus_cases.cases() if case.fault in ("forward", "backward")]
PATIENCE = inspect.signature(torchvet.watch).parameters["patience"].default


def step(model, optimizer, inputs, seed):
    optimizer.zero_grad()
    torch.manual_seed(seed)
    outputs = [y for y in tree_leaves(model(*inputs)) if y.requires_grad]
    sum((y.float() * (torch.rand(y.shape) + 0.5)).mean() for y in outputs).backward()
    optimizer.step()


def triggered(case, twin):
    model, inputs = corpus_cases.triggered(case, twin, corpus_cases.failing_seed(case))
    return model, torch.optim.SGD(model.parameters(), lr=1e-3), inputs


@pytest.mark.parametrize("case", NUMERIC, ids=lambda case: case.name)
def test_stops_at_the_line(case):
    model, optimizer, inputs = triggered(case, "Faulty")
    before = copy.deepcopy(list(model.parameters()))
    with pytest.raises(RuntimeError) as caught, torchvet.watch(model, optimizer):
        step(model, optimizer, inputs, 2)
    if isinstance(caught.value, torchvet.NumericError):
        place = caught.value.finding.file, caught.value.finding.line
    else:  # The operator refuses its operand, and PyTorch's own error is left as it is.
        place = tuple(
            [f for f in traceback.extract_tb(caught.tb) if f.filename == str(case.path)][-1]
        )[:2]
        unwatched = triggered(case, "Faulty")
        with pytest.raises(type(caught.value)):
            step(*unwatched, 2)
    assert place[0] == str(case.path) and place[1] in case.lines, caught.value
    assert all(map(torch.equal, model.parameters(), before))

    model, optimizer, inputs = triggered(case, "Fixed")
    with torchvet.watch(model, optimizer) as running:
        step(model, optimizer, inputs, 2)
    assert not running.findings


def zoo_names():
    import zoo

    return list(zoo.MODELS)


@pytest.mark.parametrize("kind", [torch.optim.SGD, torch.optim.AdamW])
@pytest.mark.parametrize("name", zoo_names())
def test_silent_and_bit_identical_on_healthy_models(name, kind):
    import numpy
    import zoo

    plain, example = zoo.MODELS[name]()
    watched = copy.deepcopy(plain)

    def train(model, optimizer):
        numpy.random.seed(0)
        for seed in range(2 * PATIENCE + 1):
            step(model, optimizer, example, seed)

    train(plain, kind(plain.parameters(), lr=1e-4))
    optimizer = kind(watched.parameters(), lr=1e-4)
    with torchvet.watch(watched, optimizer) as running:
        train(watched, optimizer)
    without_gradient = {name for name, p in plain.named_parameters() if p.grad is None}
    reported = {name for f in running.findings if f.level != "note" for name in f.tensors}
    assert reported == without_gradient - {
        name for name, p in plain.named_parameters() if not p.requires_grad
    }
    torch.testing.assert_close(watched.state_dict(), plain.state_dict(), rtol=0, atol=0)

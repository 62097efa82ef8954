"""A check leaves the model and the process as they were, however it ends."""

import contextlib
import copy
import random
import signal
import threading

import numpy as np
import pytest
import torch
import torchvet
from live_harness import Net
from torch import nn
from torch.utils.checkpoint import checkpoint

X = torch.linspace(-1, 1, 12).view(3, 4)


class Restless(nn.Module):
    """Changes all that it can reach, and then raises on its call number `fails_at`."""

    def __init__(self, calls, fails_at=None, error=None):
        super().__init__()
        self.layer, self.norm = nn.Linear(4, 4), nn.BatchNorm1d(4)
        self.table = nn.Embedding(4, 4, max_norm=0.1)
        self.register_buffer("average", torch.zeros(4))
        self.register_buffer("queue", torch.zeros(1, 4))
        self.steps, self.history, self.shared = 0, [], torch.zeros(2)
        self.counts = np.zeros(2)
        self.generators = [torch.Generator(), random.Random(0)]
        self.generators += [np.random.default_rng(0), np.random.RandomState(0)]

        def count_call():
            calls.append(None)
            if len(calls) == fails_at:
                raise error

        self.count_call = count_call

    def forward(self, x):
        hidden = self.norm(self.layer(x.mul_(2))) + self.table(x.gt(0).long()).sum(1)
        hidden = checkpoint(torch.tanh, hidden, use_reentrant=True)
        self.layer.weight.data.clamp_(-0.1, 0.1)
        self.layer.bias.data = self.layer.bias.data + 1
        if self.layer.bias.grad is not None:
            self.layer.bias.grad.add_(1)
        self.layer.bias.register_hook(lambda gradient: gradient * 2)
        self.average.lerp_(hidden.mean(0), 0.5)
        self.queue = torch.cat([self.queue, hidden.detach()])
        self.shared.numpy()[0] += 1
        self.counts += 1
        self.steps += 1
        self.history.append(hidden)
        self.cache = hidden
        self.norm.eval().requires_grad_(False)
        torch.rand(1, generator=self.generators[0])
        for generator in (*self.generators[1:], random, np.random):
            generator.random()
        self.count_call()
        return nn.functional.dropout(hidden) + x.abs().log()


def state_of(model):
    own = model.generators
    return copy.deepcopy(
        {
            "weights": {name: t.tolist() for name, t in model.state_dict().items()},
            "objects": [(id(t), t.data_ptr()) for t in (*model.parameters(), *model.buffers())],
            "gradients": [
                p.grad if p.grad is None else p.grad.tolist() for p in model.parameters()
            ],
            "flags": [t.requires_grad for t in (*model.parameters(), *model.buffers())],
            "hooks": [len(p._backward_hooks or ()) for p in model.parameters()],
            "modes": [module.training for module in model.modules()],
            "attributes": (sorted(vars(model)), model.steps, len(model.history)),
            "arrays": (model.shared.tolist(), model.counts.tolist()),
            "torch": (torch.get_rng_state().tolist(), own[0].get_state().tolist()),
            "python": (random.getstate(), own[1].getstate()),
            "numpy": (np.random.get_state()[1].tolist(), np.random.get_state()[2:]),
            "own numpy": (own[2].bit_generator.state, own[3].get_state()[2]),
            "classes": (sorted(vars(torch.Tensor)), hasattr(torch, "ipu"), torch.is_grad_enabled()),
        }
    )


def with_gradients(model):
    for parameter in (*model.layer.parameters(), model.table.weight):
        parameter.grad = torch.ones_like(parameter)
    return model


@pytest.mark.parametrize("static", [False, True])
def test_a_check_changes_nothing(static):
    model, example = with_gradients(Restless([])), X.clone()
    before = state_of(model)
    assert not torchvet.check(model, example, static=static).notices
    assert state_of(model) == before
    assert torch.equal(example, X)


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
@pytest.mark.parametrize("run", ["recording", "rerun", "stand-in"])
def test_nor_does_one_whose_model_raises(error, run):
    calls = []
    torchvet.check(with_gradients(Restless(calls)), X)
    fails_at = {"recording": 1, "rerun": 2, "stand-in": len(calls)}[run]
    torch.manual_seed(0)
    model = with_gradients(Restless([], fails_at, error))
    before = state_of(model)
    passed_on = error is KeyboardInterrupt or run == "recording"
    with pytest.raises(error) if passed_on else contextlib.nullcontext():
        assert "ZeroDivisionError" in torchvet.check(model, X).notices[0]
    assert state_of(model) == before


@pytest.fixture
def interruptible():
    """A shell's background job starts with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_a_real_ctrl_c_changes_nothing_either(interruptible):
    model = with_gradients(Restless([]))
    before = state_of(model)
    for delay in (0.002, 0.005, 0.011, 0.023, 0.047):
        timer = threading.Timer(delay, signal.raise_signal, [signal.SIGINT])
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            for _ in range(1000):
                torchvet.check(model, X)
        timer.join()
        assert state_of(model) == before


def test_an_interrupt_in_backward_is_passed_on():
    def interrupt(gradient):
        raise KeyboardInterrupt

    def body(net, x):
        hidden = net.first(x)
        if hidden.requires_grad:
            hidden.register_hook(interrupt)
        return net.last(hidden)

    with pytest.raises(KeyboardInterrupt):
        torchvet.check(Net(body), X)


@pytest.mark.parametrize("form", ["eager", "script", "lstm", "spectral"])
def test_training_goes_on_as_if_nothing_had_happened(form):
    def train(checks):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout())
        if form == "lstm":
            model.append(nn.LSTM(4, 4))
        if form == "spectral":
            model.append(nn.utils.spectral_norm(nn.Linear(4, 4)))
        if form == "script":
            model = torch.jit.script(model)
        optimizer = torch.optim.Adam(model.parameters())
        for _ in range(3):
            loss = model(X)[0].square().sum()
            if checks:
                assert not torchvet.check(model, X, optimizer=optimizer).notices
            loss.backward()
            optimizer.step()
        return {name: tensor.tolist() for name, tensor in model.state_dict().items()}

    assert train(checks=True) == train(checks=False)

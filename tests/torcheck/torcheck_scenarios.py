"""Runs one scenario through torcheck and through its replacement, and compares what happens."""

import warnings

import torch
import torcheck as original
import torchvet.torcheck as replacement
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last, self.unused = nn.Linear(3, 4), nn.Linear(4, 2), nn.Linear(2, 2)

    def forward(self, x):
        return self.last(self.first(x).tanh())


def reset(torcheck):
    """Both keep their checks for the whole process, and `enable()` reaches all of them."""
    torcheck.verbose_off()
    torcheck.disable()
    for table in vars(original.registry).values():
        table.clear()


def history(scenario, torcheck):
    """For each call that the scenario attempts, what it raised and warned of."""
    events = []

    def attempt(call, *args, **kwargs):
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            try:
                call(*args, **kwargs)
                outcome = None
            except KeyError:  # Its text is the optimizer or the module.
                outcome = "KeyError"
            except Exception as error:
                outcome = f"{type(error).__name__}: {error}"
        events.append((outcome, [(w.category, str(w.message)) for w in warned]))

    torch.manual_seed(0)
    try:
        scenario(torcheck, attempt)
    finally:
        reset(torcheck)
    return events


def agreed(scenario):
    """The errors that both raise, with None for each call that both let pass."""
    expected = history(scenario, original)
    for ours, theirs in zip(history(scenario, replacement), expected, strict=True):
        assert ours == theirs, f"{ours}\ninstead of\n{theirs}"
    return [outcome for outcome, _ in expected]


def train(model, optimizer):
    optimizer.zero_grad()
    model(torch.randn(5, 3)).square().sum().backward()
    return optimizer.step()

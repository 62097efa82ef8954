"""Small models and shorthands for checks of live modules."""

import linecache

import torchvet
from torch import nn


class Net(nn.Module):
    """Two linear layers and any other attributes around `body(self, ...)`, which is its forward."""

    def __init__(self, body, **attributes):
        super().__init__()
        self.first, self.last = nn.Linear(4, 4), nn.Linear(4, 4)
        self.body = body
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, x):
        return self.body(self, x)


def complaints(model, example, **options):
    """The warnings and errors of a check that had to skip nothing."""
    report = torchvet.check(model, example, **options)
    assert not report.notices
    return [finding for finding in report.findings if finding.level != "note"]


def only(rule, model, example, **options):
    found = complaints(model, example, **options)
    assert [finding.rule for finding in found] == [rule], found
    return found[0]


def source(finding):
    return linecache.getline(finding.file, finding.line)

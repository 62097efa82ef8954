"""Each range/ and nan/ rule on a published architecture, where it fires and where it is quiet."""

import pytest
import torch
import torch.nn.functional as F
import torchvision
from harness import FORMS, check
from torch import nn


class Head(nn.Module):
    def __init__(self, faulty=True):
        super().__init__()
        self.net = torchvision.models.squeezenet1_1(num_classes=4, dropout=0.0)
        self.out = nn.Linear(4, 4)
        self.faulty = faulty

    def logits(self, x):
        return self.out(self.net(x))


class LogOfSoftmax(Head):
    def forward(self, x, label):
        logits = self.logits(x)
        if self.faulty:
            return F.nll_loss(torch.softmax(logits, 1).log(), label)  # fault
        return F.nll_loss(torch.log_softmax(logits, 1), label)


class BoundRoundsToOne(Head):
    def forward(self, x, label):
        p = torch.sigmoid(self.logits(x)).clamp(max=1 - (1e-10 if self.faulty else 1e-6))
        return torch.log(1 - p).mean()  # fault


class EmptyMean(Head):
    def forward(self, x, label):
        losses = F.cross_entropy(self.logits(x), label, reduction="none")
        chosen = label > 0
        if self.faulty:
            return losses[chosen].mean()  # fault
        return (losses * chosen).sum() / chosen.sum().clamp(min=1)


class DistanceOfEqualRows(Head):
    def forward(self, x, label):
        logits = self.logits(x)
        gap = logits[0] - logits[1]
        if self.faulty:
            return gap.square().sum().sqrt()  # fault
        return torch.linalg.vector_norm(gap)


class SoftmaxTwice(Head):
    def forward(self, x, label):
        scores = self.logits(x)
        if self.faulty:
            scores = torch.softmax(scores, 1)
        return F.cross_entropy(scores, label)  # fault


class Unbounded(Head):
    def forward(self, x, label):
        if self.faulty:
            return 2 * torch.tanh(self.logits(x))  # fault
        return torch.sigmoid(self.logits(x))


RULES = [
    ("range/missing-clamp", LogOfSoftmax, ()),
    ("range/ineffective-guard", BoundRoundsToOne, ()),
    ("nan/forward", EmptyMean, ()),
    ("nan/gradient", DistanceOfEqualRows, ()),
    ("range/double-softmax", SoftmaxTwice, ()),
    ("range/output", Unbounded, ("--output-range", "0:1")),
]


def example():
    return torch.randn(2, 3, 32, 32), torch.tensor([0, 3])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("rule", "kind", "options"), RULES)
def test_fires_at_the_line_and_is_quiet_once_fixed(rule, kind, options, form, tmp_path):
    numeric = "--select", "range,nan", *options
    (static,) = check(kind(), example(), form, tmp_path, "--static", *numeric).findings
    assert (static.rule, static.level) == (rule, "warning")
    assert static.source.endswith("# fault")
    if rule != "range/double-softmax":
        assert static.fix_is_proved
        (rerun,) = check(kind(), example(), form, tmp_path, *numeric).findings
        assert (rerun.rule, rerun.level, rerun.verdict) == (rule, "error", "confirmed")

    fixed = check(kind(faulty=False), example(), form, tmp_path, "--static", *numeric)
    assert not fixed.all
    assert fixed.status == 0


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = torchvision.models.resnet18(num_classes=4)
        self.register_buffer("mask", torch.tensor([0, 0, 0, -torch.inf]))

    def forward(self, x, label):
        return torch.softmax(self.net(x) + self.mask, 1)


@pytest.mark.parametrize("form", FORMS)
def test_saved_state_is_reported_once_and_masks_are_not(form, tmp_path):
    model = Masked().eval()
    assert not check(model, example(), form, tmp_path).findings
    model.net.fc.weight.data[1, 2] = torch.nan
    model.net.bn1.running_var[0] = torch.inf
    (finding,) = check(model, example(), form, tmp_path).findings
    assert (finding.rule, finding.level) == ("nan/state", "error")
    assert finding.names == {"net.fc.weight", "net.bn1.running_var"}


@pytest.mark.parametrize("form", FORMS)
def test_a_submodules_output_range(form, tmp_path):
    def rules(contract):
        options = "--static", "--output-range", contract
        return check(LogOfSoftmax(faulty=False), example(), form, tmp_path, *options).rules

    assert rules("net.features=0:inf") == []
    assert rules("out=-1:1") == ["range/output"]


class Autocast(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(8, 8)

    def forward(self, x):
        with torch.autocast("cpu", dtype=torch.float16):
            return self.layer(x)


def test_a_float16_layer_that_overflows_only_once_weights_move_is_a_note(tmp_path):
    def levels(reach):
        options = "--static", f"--range=x=-{reach}:{reach}"
        report = check(Autocast(), (torch.randn(2, 8),), "export", tmp_path, *options)
        return [finding.level for finding in report.all]

    assert [levels(10), levels(2000), levels(60000)] == [[], ["note"], ["warning"]]


class UnitWeights(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(4, 8))

    def forward(self, x):
        return F.linear(x, self.weight / self.weight.norm(2, dim=1, keepdim=True))


def test_a_weight_vector_of_exact_zeros_is_a_note(tmp_path):
    report = check(UnitWeights(), (torch.randn(2, 8),), "script", tmp_path)
    assert [finding.level for finding in report.all] == ["note"]


class Loss(nn.Module):
    def forward(self, logits, label):
        return F.cross_entropy(logits, label)


def test_ignored_labels_count_only_in_a_declared_range(tmp_path):
    batch = torch.randn(2, 4), torch.tensor([-100, 3])
    guessed = check(Loss(), batch, "script", tmp_path)
    assert [finding.level for finding in guessed.all] == ["note"]
    declared = check(Loss(), batch, "script", tmp_path, "--range=label=-100:3")
    assert [(f.rule, f.verdict) for f in declared.findings] == [("nan/forward", "confirmed")]

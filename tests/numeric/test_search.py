"""The witness search, on faults that no corner reaches."""

import os
import pty
import select
import signal
import subprocess

import pytest
import torch
import torchvet
from harness import BIN, FORMS, check, check_file, save
from torch import nn


def confirmed(model, example, form, folder, **ranges):
    """The one confirmed finding's message, and its witness, which has to replay."""
    if form == "live":
        report = torchvet.check(model, example, ranges=ranges, witness_dir=folder)
        (finding,) = [found for found in report.findings if found.level == "error"]
        message = str(report)
    else:
        options = [f"--range={name}={low}:{high}" for name, (low, high) in ranges.items()]
        (finding,) = check(model, example, form, folder, "--witness-dir", folder, *options).findings
        message = finding.message
    assert finding.verdict == "confirmed"
    assert torchvet.replay(model, finding.witness)
    return message, torch.load(finding.witness, weights_only=True)


each_form = pytest.mark.parametrize("form", [*FORMS, "live"])


class ShiftedPole(nn.Module):
    def __init__(self):
        super().__init__()
        self.w = nn.Parameter(torch.ones(3))

    def forward(self, x):
        return (x + 2) / (self.w + 1e-9)


@each_form
def test_an_exact_pole_of_a_parameter_is_solved_for(form, tmp_path):
    message, witness = confirmed(ShiftedPole(), (torch.rand(3),), form, tmp_path)
    assert "`w[0]` at -1e-09" in message
    assert witness["parameters"]["w"].tolist() == pytest.approx([-1e-9, 1, 1])


class InteriorPole(nn.Module):
    def __init__(self):
        super().__init__()
        self.w = nn.Parameter(torch.tensor(2.0))

    def forward(self, x):
        return 1 / (self.w * x - 0.75)


@each_form
def test_no_parameter_moves_where_inputs_suffice(form, tmp_path):
    _, witness = confirmed(InteriorPole(), (torch.rand(5),), form, tmp_path)
    assert witness["parameters"] == {}
    assert 0.375 in witness["inputs"][0]
    assert set(witness) == {
        "version",
        "inputs",
        "kwargs",
        "parameters",
        "training",
        "seed",
        "grad_outputs",
    }


class BehindDeadRelu(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("signs", torch.randn(64).sign())

    def forward(self, x):
        return torch.exp(10 * torch.relu((x * self.signs).sum(1) - 50))


@each_form
def test_descent_gets_through_a_flat_operator(form, tmp_path):
    model = BehindDeadRelu()
    _, witness = confirmed(model, (torch.zeros(2, 64),), form, tmp_path, x=(-1, 1))
    assert (witness["inputs"][0] * model.signs).sum(1).max() > 58


class Counts(nn.Module):
    def forward(self, tokens):
        return 1 / (tokens.float().sum() - 37)


@each_form
def test_integer_inputs_are_searched_and_stay_integers(form, tmp_path):
    _, witness = confirmed(
        Counts(), (torch.zeros(6, dtype=torch.long),), form, tmp_path, tokens=(0, 9)
    )
    (tokens,) = witness["inputs"]
    assert (tokens.dtype, int(tokens.sum())) == (torch.long, 37)
    assert tokens.min() >= 0 and tokens.max() <= 9


class Attention(nn.Module):
    def forward(self, scores, mask):
        return torch.softmax(scores.masked_fill(~mask, float("-inf")), 1)


@each_form
def test_the_report_says_what_is_special(form, tmp_path):
    example = torch.randn(3, 4), torch.ones(3, 4, dtype=torch.bool)
    message, _ = confirmed(Attention(), example, form, tmp_path)
    assert "row 0 of `mask` all 0" in message


class Unreachable(nn.Module):
    def forward(self, x):
        return torch.log(torch.sin(x) ** 2 + torch.cos(x) ** 2)


def test_what_no_run_shows_is_a_note_and_the_report_repeats(tmp_path):
    path = save(Unreachable(), (5 * torch.randn(4),), "export", tmp_path)
    report = check_file(path)
    assert [(f.level, f.verdict) for f in report.all] == [("note", "unconfirmed")]
    assert report.status == 0
    assert check_file(path).sarif == report.sarif


class PilesUp(nn.Module):
    def forward(self, x):
        return (x * 1e30) * 1e30  # fault


@pytest.mark.parametrize("form", FORMS)
def test_an_overflow_that_was_assumed_away_is_reported_from_the_example(form, tmp_path):
    assert not check(PilesUp(), (torch.ones(2),), form, tmp_path, "--static").all
    (finding,) = check(PilesUp(), (torch.ones(2),), form, tmp_path).findings
    assert (finding.rule, finding.level, finding.verdict) == ("nan/forward", "error", "confirmed")
    assert finding.source.endswith("# fault")


class PilesUpAtTheEnds(nn.Module):
    def forward(self, x):
        hidden = torch.where(x > 0, torch.log(x), torch.zeros_like(x))
        return (
            (x * 1e19) ** 2 + hidden,
            1 / (x * 0 + torch.sin(x) ** 2 + torch.cos(x) ** 2),
            torch.sqrt(90 - x),
        )


def test_such_an_overflow_in_a_made_up_run_is_a_note(tmp_path):
    report = check(PilesUpAtTheEnds(), (torch.rand(2),), "export", tmp_path, "--range=x=0:100")
    overflows = [f for f in report.all if "for finite operands" in f.message]
    assert {(f.level, f.verdict) for f in overflows} == {("note", "confirmed")}
    assert [f.rule for f in report.findings] == ["range/missing-clamp"]


class SlowAndUnreachable(nn.Module):
    def forward(self, x):
        for _ in range(300):
            x = torch.tanh(x @ x) * 5
        return torch.log(torch.sin(x) ** 2 + torch.cos(x) ** 2)


def test_a_terminal_shows_progress_and_ctrl_c_reports_what_is_known(tmp_path):
    path = save(SlowAndUnreachable(), (torch.randn(512, 512),), "trace", tmp_path)
    terminal, child_side = pty.openpty()
    with subprocess.Popen(
        [BIN / "torchvet", "check", path], stdout=subprocess.PIPE, stderr=child_side, text=True
    ) as child:
        assert select.select([terminal], [], [], 100)[0]
        assert b"1 finding open" in os.read(terminal, 4096)
        child.send_signal(signal.SIGINT)
        report = child.communicate(timeout=100)[0]
    assert "the search was interrupted" in report
    assert report.startswith("warning[range/missing-clamp]")
    assert child.returncode == 1

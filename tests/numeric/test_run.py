"""`torchvet run` on the user's own batches."""

import pytest
import torch
from harness import FORMS, ROOT, Report, save, torchvet
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(3))

    def forward(self, x):
        level = torch.log(x)  # fault
        return level * torch.sqrt(self.scale)


def batches(folder, **rows):
    for name, row in rows.items():
        torch.save(torch.tensor([[1.0, 1.0, 1.0], row]), folder / f"{name}.pt")
    return [folder / f"{name}.pt" for name in rows]


def run(path, files, *options):
    return Report(
        torchvet("run", path, "--format", "sarif", *options, "--example", *files, cwd=ROOT)
    )


@pytest.mark.parametrize("form", FORMS)
def test_names_the_batch_that_confirms_a_finding(form, tmp_path):
    path = save(Model(), (torch.rand(2, 3),), form, tmp_path)
    good, bad = batches(tmp_path, good=[0.5, 0.25, 1], bad=[0.5, 0, 1])
    clean = run(path, [good])
    assert clean.status == 0
    assert [f.verdict for f in clean.all] == ["unconfirmed", "unconfirmed"]

    report = run(path, [good, bad, good], "--witness-dir", tmp_path)
    (finding,) = report.findings
    assert (finding.rule, finding.verdict) == ("range/missing-clamp", "confirmed")
    assert finding.source.endswith("# fault")
    assert "bad.pt, the output is infinite" in finding.message
    assert "float32[2, 3] in [0, 1]" in finding.message
    assert torch.load(finding.witness, weights_only=True)["inputs"][0].equal(torch.load(bad))
    assert len(report.all) == 2


def test_says_where_an_input_leaves_its_range(tmp_path):
    path = save(Model(), (torch.rand(2, 3),), "export", tmp_path)
    files = batches(tmp_path, inside=[0.5, 0.5, 1], outside=[0.5, 0.5, 7])
    assert not run(path, files[:1], "--range=x=0.1:1").findings
    (finding,) = run(path, files, "--range=x=0.1:1").findings
    assert (finding.rule, finding.level) == ("range/input", "warning")
    assert "`x[1, 2]` is 7 (1 of 6 elements" in finding.message
    text = torchvet("run", path, "--range=x=0.1:1", "--example", *files).stdout
    assert text.startswith("warning[range/input]: `x` leaves its range [0.1, 1]")


def test_a_broken_assumption_does_not_hide_the_nan_that_follows(tmp_path):
    path = save(Model(), (torch.rand(2, 3),), "export", tmp_path)
    report = run(path, batches(tmp_path, negative=[1, -2, 1]), "--range=x=0.1:1")
    assert report.rules == ["nan/forward", "range/input"]
    assert report.findings[0].source.endswith("# fault")


def test_a_nan_in_the_data_is_blamed_on_the_input(tmp_path):
    path = save(Model(), (torch.rand(2, 3),), "trace", tmp_path)
    (finding,) = run(path, batches(tmp_path, holes=[1, torch.nan, 1])).findings
    assert (finding.rule, finding.level) == ("range/input", "error")
    assert "`x[1, 1]` is nan" in finding.message


def test_a_missing_batch_exits_2(tmp_path):
    path = save(Model(), (torch.rand(2, 3),), "trace", tmp_path)
    done = torchvet("run", path, "--example", tmp_path / "absent.pt")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "absent.pt" in done.stderr

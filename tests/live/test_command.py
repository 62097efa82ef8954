"""The command on `file.py:function` and `package.module:function`."""

import os
import sys

import pytest
from harness import Report, torchvet

TRAIN = """\
import argparse
import sys

import torch
from torch import nn

argparse.ArgumentParser().parse_args()


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        assert sys.modules[__name__].Net is Net
        self.body, self.head, self.mean = nn.Linear(4, 4), nn.Linear(4, 2), torch.ones(4)

    def forward(self, x):
        print("noise")
        return self.head(self.body(x - self.mean).detach())


def build():
    return Net(), torch.ones(3, 4)


def with_optimizer():
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 2))
    options = {"loss": torch.sum, "optimizer": torch.optim.SGD(model[0].parameters())}
    return model, torch.ones(3, 4), options


def compiles():
    class Compiles(nn.Linear):
        def forward(self, x):
            return torch.compile(super().forward)(x)

    return Compiles(4, 4), torch.ones(3, 4)


def no_example():
    return Net()


def wrong_example():
    return Net(), torch.ones(3, 5)


def raises():
    raise KeyError("config")


if __name__ == "__main__":
    sys.exit("training started")
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project" / "train.py").write_text(TRAIN)
    environment = os.environ | {"TORCHVET_PYTHON": sys.executable}
    return lambda *arguments: torchvet(*arguments, cwd=tmp_path, env=environment)


def test_files_and_modules_are_checked(run):
    targets = "project/train.py:build", "project.train:with_optimizer"
    targets = "project.train:compiles", *targets
    report = Report(run("check", *targets, "--format", "sarif"))
    assert (report.status, report.notices) == (1, [])
    assert {finding.rule: finding.names for finding in report.findings} == {
        "gradient/blocked": {"body.weight", "body.bias"},
        "device/unregistered-tensor": {"mean"},
        "gradient/not-optimized": {"1.weight", "1.bias"},
    }
    assert report.findings[0].file.endswith("project/train.py")
    assert ".detach()" in TRAIN.splitlines()[report.findings[0].line - 1]


def test_inspect_lists_tensors_without_running_the_model(run):
    done = run("inspect", "project.train:wrong_example")
    assert done.returncode == 0
    assert done.stdout.splitlines()[1].split()[:2] == ["mean", "attribute"]


def test_inspect_prints_the_graph(run):
    assert "aten.linear" in run("inspect", "--ir", "project/train.py:build").stdout


def test_each_bad_target_gets_advice(run):
    advice = {
        "missing.py:build": "no such file",
        "missing.module:build": "No module named",
        "project/train.py:missing": "no function `missing`",
        "project/train.py:no_example": "return (model, example)",
        "project/train.py:wrong_example": "raises on its example",
        "project/train.py:raises": "KeyError",
    }
    done = run("check", *advice)
    assert (done.returncode, done.stdout) == (2, "")
    lines = [line for line in done.stderr.splitlines() if line.startswith("torchvet: ")]
    for line, (target, words) in zip(lines, advice.items(), strict=True):
        assert target in line
        assert words in line


def test_devices(run):
    done = run("devices")
    assert done.returncode == 0
    assert "GiB free" in done.stdout

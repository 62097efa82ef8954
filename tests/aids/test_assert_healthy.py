import subprocess
import sys

import pytest
import torch
import torchvet
from torch import nn
from torchvet.testing import assert_healthy

A_USERS_TEST = """
import torch
from torchvet.testing import assert_healthy


class Model(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x).relu().log()


def test_model():
    torch.manual_seed(0)
    assert_healthy(Model(4, 3), torch.ones(2, 4))
"""


def test_pytest_prints_the_report_below_the_tests_own_line(tmp_path):
    (tmp_path / "test_user.py").write_text(A_USERS_TEST)
    command = [sys.executable, "-m", "pytest", "-q", "--color=no"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert "E       error[range/missing-clamp]" in done.stdout
    assert "--> test_user.py:8" in done.stdout
    assert "test_user.py:13: FindingsError" in done.stdout
    assert "testing.py" not in done.stdout and "_check.py" not in done.stdout


def test_levels_and_options(tmp_path):
    model, example = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)), torch.ones(1, 2)
    assert assert_healthy(model, example, torch.sum).findings == []
    model[0].requires_grad_(False)
    with pytest.raises(AssertionError, match="^gradient/frozen-parameter\n"):
        assert_healthy(model, example)
    assert assert_healthy(model, example, fail_on="error").findings
    (tmp_path / "torchvet.toml").write_text('fail-on = "error"')
    assert assert_healthy(model, example, config=tmp_path / "torchvet.toml").findings
    assert not assert_healthy(model, example, frozen="0").findings
    with pytest.raises(torchvet.InputError, match="no level 'errors'"):
        assert_healthy(model, example, fail_on="errors")

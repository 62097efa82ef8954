"""The corpus scorers, at the figures that docs/measurements.md states."""

import subprocess
import sys

import pytest
from corpus_cases import cases
from harness import ROOT


@pytest.mark.parametrize(
    "command",
    [
        "score.py --found 0.98",
        "score.py --static --fault forward --fault backward --fault device --found 0.99",
        "score_zoo.py",
    ],
)
def test_scorer_passes(command):
    paths = [case.path for case in cases()] if command.startswith("score.py") else []
    done = subprocess.run(
        [sys.executable, *command.split(), *paths],
        cwd=ROOT / "tests" / "corpus",
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr[-2000:]

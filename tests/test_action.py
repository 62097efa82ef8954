"""Runs action.yml's own shell steps as a runner would, and notes the steps that need GitHub."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
import torch
import yaml
from harness import ROOT, save
from torch import nn

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
STEPS = ACTION["runs"]["steps"]


class Job:
    def __init__(self, folder, action=ROOT, **inputs):
        self.folder, self.action, self.log, self.used = folder, action, "", []
        defaults = {name: about.get("default") for name, about in ACTION["inputs"].items()}
        given = defaults | {"python": sys.executable} | inputs
        self.values = {f"inputs.{name.replace('_', '-')}": value for name, value in given.items()}

    def expand(self, text):
        return re.sub(r"\$\{\{ (\S+) \}\}", lambda found: self.values[found[1]], text)

    def holds(self, condition):
        terms = [re.fullmatch(r"(\S+) (==|!=) '(.*)'", t).groups() for t in condition.split(" && ")]
        return all((self.values.get(name) == text) == (sign == "==") for name, sign, text in terms)

    def run(self, steps):
        """The status of the first step that fails, or 0."""
        outputs = self.folder / "outputs"
        for step in steps:
            if "if" in step and not self.holds(step["if"]):
                continue
            if "uses" in step:
                self.used.append({name: self.expand(text) for name, text in step["with"].items()})
                continue
            outputs.write_text("")
            runner = {"ACTION_PATH": self.action, "OUTPUT": outputs}
            variables = os.environ | {"RUNNER_TEMP": self.folder}
            variables |= {f"GITHUB_{name}": value for name, value in runner.items()}
            variables |= {name: self.expand(text) for name, text in step["env"].items()}
            command = ["bash", "-eo", "pipefail", "-c", step["run"]]
            done = subprocess.run(
                command, cwd=self.folder, env=variables, capture_output=True, text=True
            )
            self.log += done.stdout + done.stderr
            if done.returncode != 0:
                return done.returncode
            for name, _, value in (
                line.partition("=") for line in outputs.read_text().splitlines()
            ):
                self.values[f"steps.{step['id']}.outputs.{name}"] = value
        return 0


INSTALLING = STEPS[: [step.get("id") for step in STEPS].index("check")]
CHECKING = STEPS[len(INSTALLING) :]


class LogOfZero(nn.Linear):
    def forward(self, x):
        return super().forward(x).relu().log()


@pytest.fixture(scope="module")
def archives(tmp_path_factory):
    torch.manual_seed(0)
    folder, frozen = tmp_path_factory.mktemp("models"), nn.Linear(4, 3)
    frozen.bias.requires_grad_(False)
    for name, model in {
        "good": nn.Linear(4, 3),
        "warns": frozen,
        "bad": LogOfZero(4, 3),
    }.items():
        save(model, (torch.ones(2, 4),), "export", folder).rename(folder / f"{name}.pt2")
    return folder


@pytest.fixture
def project(archives, tmp_path):
    return shutil.copytree(archives, tmp_path / "project")


def test_no_input_is_pasted_into_a_script():
    assert not [step for step in STEPS if "${{" in step.get("run", "")]


@pytest.mark.parametrize(
    ("inputs", "status", "rules"),
    [
        ({"targets": "good.pt2"}, 0, []),
        ({"targets": "warns.pt2"}, 1, ["gradient/frozen-parameter"]),
        ({"targets": "warns.pt2", "fail_on": "error"}, 0, ["gradient/frozen-parameter"]),
        ({"targets": "warns.pt2", "arguments": "--static\n--frozen 'bia?'\n"}, 0, []),
        ({"targets": " good.pt2\r\n\r\n**/b*.pt2\r\n"}, 1, ["range/missing-clamp"]),
        ({"targets": "bad.pt2", "fail_on": "never"}, 0, ["range/missing-clamp"]),
    ],
)
def test_the_report_is_uploaded_before_the_job_fails(project, inputs, status, rules):
    job = Job(project, sarif_file="out/report.sarif", **inputs)
    assert job.run(CHECKING) == status, job.log
    assert job.used == [{"sarif_file": "out/report.sarif", "category": "torchvet"}]
    results = json.loads((project / "out/report.sarif").read_text())["runs"][0]["results"]
    assert [result["ruleId"] for result in results] == rules
    assert all(f"[{rule}]" in job.log for rule in rules)


def test_the_upload_can_be_left_out(project):
    job = Job(project, targets="bad.pt2", upload="false")
    assert (job.run(CHECKING), job.used) == (1, [])


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"targets": "good.pt2\nmissing.pt2", "fail_on": "never"}, "missing.pt2"),
        ({"targets": "\n"}, "`targets` is empty"),
        ({"targets": "good.pt2", "arguments": "--frozen 'a"}, "`arguments` cannot be read"),
        ({"targets": "good.pt2", "arguments": "--statik"}, "--statik"),
        ({"targets": "good.pt2", "arguments": "--help"}, "nothing was uploaded"),
        ({"targets": "good.pt2", "fail_on": "errors"}, "`fail-on` is 'errors'"),
    ],
)
def test_a_job_that_cannot_be_done_fails_and_uploads_nothing(project, inputs, cause):
    (project / "torchvet.sarif").write_text("from an earlier job")
    job = Job(project, **inputs)
    assert (job.run(CHECKING), job.used) == (2, [])
    assert cause in job.log and "Traceback" not in job.log


def test_names_stay_text(project):
    name = "-[a] $(touch ran); 'b'.pt2"
    (project / "good.pt2").rename(project / name)
    job = Job(project, targets=name)
    assert job.run(CHECKING) == 0, job.log
    assert not (project / "ran").exists()


BACKEND = """
import shutil

def build_wheel(folder, *_, **__):
    return shutil.copy("tiny-1-py3-none-any.whl", folder).rpartition("/")[2]
"""


def test_the_wheel_is_built_once_and_needs_torch(tmp_path, monkeypatch):
    """A tiny package stands for the checkout, which takes minutes to compile."""
    checkout, environment = tmp_path / "checkout", tmp_path / "environment"
    shutil.copytree(ROOT / "action", checkout / "action")
    (checkout / "dev").write_text('#!/bin/sh\necho "dev $1"\n')
    (checkout / "dev").chmod(0o755)
    (checkout / "backend.py").write_text(BACKEND)
    (checkout / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )
    with zipfile.ZipFile(checkout / "tiny-1-py3-none-any.whl", "w") as wheel:
        metadata = "Metadata-Version: 2.1\nName: tiny\nVersion: 1\nRequires-Dist: torch>3\n"
        wheel.writestr("tiny-1.dist-info/METADATA", metadata)
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "pip").symlink_to(importlib.util.find_spec("pip").submodule_search_locations[0])
    monkeypatch.setenv("PIP_NO_INDEX", "1")

    def job(steps, status=0):
        one = Job(tmp_path, checkout, targets="", python=str(environment / "bin" / "python"))
        assert one.run(steps) == status, one.log
        return one

    def key_with_torch(version):
        (packages / "torch-0.dist-info").mkdir(exist_ok=True)
        (packages / "torch-0.dist-info/METADATA").write_text(f"Name: torch\nVersion: {version}\n")
        return job(STEPS[:1]).values["steps.identify.outputs.key"]

    assert "has no torch" in job(INSTALLING, status=2).log
    keys = [key_with_torch("2.12.0"), key_with_torch("2.13.0")]
    first, second = job(INSTALLING), job(INSTALLING)
    assert "dev prepare" in first.log and (packages / "tiny-1.dist-info").exists()
    assert "Building wheel" in first.log and "Building wheel" not in second.log
    assert [step["key"] for step in first.used] == [keys[1]] * 2
    (checkout / "new.cpp").touch()
    assert len({*keys, key_with_torch("2.13.0")}) == 3

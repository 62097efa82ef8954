"""A small project, as a team would keep one."""

import importlib.util
import linecache
import os
import sys

import torch
from harness import Report, save, torchvet

MODEL = """\
import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        logs = torch.log(x)
        hidden = self.body(logs).detach()
        return self.head(hidden)


def build():
    return Net(), torch.full((3, 4), 0.5)
"""
LOG, BLOCKED = "range/missing-clamp", "gradient/blocked"


class Project:
    def __init__(self, root):
        self.root = root
        (root / ".git").mkdir()
        self.write("model.py", MODEL)

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def edit(self, old, new):
        text = (self.root / "model.py").read_text()
        assert old in text
        self.write("model.py", text.replace(old, new))

    def build(self):
        """The model and its example, from the source as it is now."""
        linecache.clearcache()
        path = self.root / "model.py"
        spec = importlib.util.spec_from_file_location(f"model_{os.urandom(4).hex()}", path)
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
        torch.manual_seed(0)
        return module.build()

    def save(self, name="net.pt", form="trace"):
        model, example = self.build()
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return save(model, (example,), form, self.root).replace(path)

    def run(self, *arguments, cwd=".", **options):
        environment = os.environ | {"TORCHVET_PYTHON": sys.executable}
        return torchvet(*arguments, cwd=self.root / cwd, env=environment, **options)

    def check(self, *arguments, cwd="."):
        return Report(self.run("check", *arguments, "--format", "sarif", cwd=cwd))

    def rules(self, *arguments, cwd="."):
        return set(self.check(*arguments, cwd=cwd).rules)

    def refusal(self, *arguments):
        done = self.run("check", *arguments)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
        return done.stderr


def rules_of(report):
    return {finding.rule for finding in report.findings}

"""Saves models, runs the built programs on them and reads their SARIF."""

import json
import os
import subprocess
import warnings
from dataclasses import dataclass
from pathlib import Path

import torch

ROOT = Path(__file__).parent.parent
BUILD = Path(os.environ.get("TORCHVET_BUILD", ROOT / "build"))
BIN = BUILD / "bin"
FORMS = ("script", "trace", "export")


def save(model, example, form, folder, **export_options):
    path = folder / f"{form}.{'pt2' if form == 'export' else 'pt'}"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if form == "export":
            torch.export.save(torch.export.export(model, example, **export_options), path)
        elif form == "script":
            torch.jit.script(model).save(path)
        else:
            torch.jit.trace(model, example, check_trace=False).save(path)
    return path


def torchvet(*arguments, **options):
    command = [BIN / "torchvet", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


@dataclass
class Finding:
    rule: str
    level: str
    verdict: str
    message: str
    file: str
    line: int
    names: set
    witness: str | None
    fix_is_proved: bool

    @property
    def source(self):
        """The line that the finding points to."""
        return (ROOT / self.file.removeprefix("file://")).read_text().splitlines()[self.line - 1]


class Report:
    def __init__(self, done):
        assert done.returncode in (0, 1), done.stderr
        self.status = done.returncode
        self.sarif = json.loads(done.stdout)
        run = self.sarif["runs"][0]
        self.all = [self._finding(result) for result in run["results"]]
        self.findings = [finding for finding in self.all if finding.level != "note"]
        self.rules = [finding.rule for finding in self.findings]
        self.coverage = run["properties"]["coverage"][0]
        notifications = run["invocations"][0]["toolExecutionNotifications"]
        self.notices = [n["message"]["text"] for n in notifications if n["level"] != "note"]

    @staticmethod
    def _finding(result):
        location, properties = result["locations"][0], result["properties"]
        place = location["physicalLocation"]
        file = place["artifactLocation"]["uri"]
        return Finding(
            rule=result["ruleId"],
            level=result["level"],
            verdict=properties["verdict"],
            message=result["message"]["text"],
            file=file,
            line=0 if file.endswith((".pt", ".pt2")) else place["region"]["startLine"],
            names={n["fullyQualifiedName"] for n in location.get("logicalLocations", [])},
            witness=properties.get("witness"),
            fix_is_proved=properties.get("fixProvedSafe", False),
        )


def check_file(path, *options):
    return Report(torchvet("check", path, "--format", "sarif", *options, cwd=ROOT))


def check(model, example, form, folder, *options):
    """Saves the model and its example, and checks the archive."""
    torch.save(example, folder / "example.pt")
    path = save(model, example, form, folder)
    return check_file(path, "--example", folder / "example.pt", *options)

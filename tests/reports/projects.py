"""Small projects on disk, as the tests of the reports check them."""

import importlib.util
import json
import sys

import torch
from harness import ROOT

SCHEMA = ROOT.parent / "shared" / "sarif-schema-2.1.0.json"

NET = """\
import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 4), nn.Tanh())
        self.head = nn.Linear(4, 3)
        self.spare = nn.Linear(4, 3)

    def forward(self, x):
        logits = self.head(self.body(x)) * 50
        p = torch.softmax(logits, dim=1)
        größe = -torch.log(p)
        return größe.mean()


def build():
    return Net(), torch.randn(2, 4)
"""
EXAMPLE = (torch.ones(2, 4),)


def write_module(path, source=NET):
    """Writes the file and imports it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(source.encode() if isinstance(source, str) else source)
    spec = importlib.util.spec_from_file_location(f"project_{len(sys.modules)}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def within(value, key):
    """The values of that key, at any depth."""
    if isinstance(value, dict):
        if key in value:
            yield value[key]
        value = list(value.values())
    for part in value if isinstance(value, list) else ():
        yield from within(part, key)


def accepted_run(text):
    """The log's run, once it has all that GitHub code scanning requires, and fits the schema."""
    log = json.loads(text)
    if SCHEMA.exists():
        import jsonschema

        jsonschema.validate(log, json.loads(SCHEMA.read_text()))
    (run,) = log["runs"]
    assert log["version"] == "2.1.0" and log["$schema"]
    rules = run["tool"]["driver"]["rules"]
    for rule in rules:
        assert 0 < len(rule["shortDescription"]["text"]) < len(rule["fullDescription"]["text"])
        assert len(rule["fullDescription"]["text"]) <= 1024
        assert rule["help"]["text"] and rule["help"]["markdown"]
    for result in run["results"]:
        assert rules[result["ruleIndex"]]["id"] == result["ruleId"]
        assert (
            result["message"]["text"] and result["partialFingerprints"]["primaryLocationLineHash"]
        )
        assert result["locations"][0]["physicalLocation"]
    for place in within(run, "physicalLocation"):
        artifact, region = place["artifactLocation"], place["region"]
        assert (
            artifact["uri"].startswith("file:///")
            or artifact["uriBaseId"] in run["originalUriBaseIds"]
        )
        assert 1 <= region["startLine"] == region["endLine"]
        assert 1 <= region["startColumn"] < region["endColumn"]
    return run

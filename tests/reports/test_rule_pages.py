"""The rules' pages are current, and their examples do what they say."""

import re
import runpy
import textwrap

import pytest
import rule_pages

PAGES = rule_pages.pages()
EXAMPLE = re.compile(
    r"```python\n(?:# in __init__\n(.*?))?# in (forward\(.*?\))\n(.*?)(?:# afterwards\n(.*?))?```",
    re.S,
)
PROGRAM = """\
import torch
import torch.nn.functional as F
import torchvet
from torch import nn

class Model(nn.Module):
    def __init__(self):
        super().__init__()
{init}
    def {signature}:
{forward}
model, x, labels = Model(), torch.randn(6, 8), torch.arange(6) % 4
{afterwards}
"""
# These take a second device, a command line and a training run.
NOT_RUN = {"device/mixed", "range/input", "gradient/lost-update"}


def test_the_docs_are_current():
    assert rule_pages.PAGE.read_text() == rule_pages.document(), "run tests/rule_pages.py"


@pytest.mark.parametrize("rule", PAGES)
def test_a_page_says_why_shows_both_ways_and_says_when_it_is_quiet(rule):
    shape = r"# .+\n\n.+\n\n(?s:.+)\n\nFlagged:\n\n```(?s:.+)\n\nInstead:\n\n```(?s:.+)\n\nQuiet "
    assert re.match(shape, PAGES[rule])


def rules_found(example, path):
    init, signature, forward, afterwards = example
    arguments = "(x, labels)" if "labels" in signature else "x"
    path.write_text(
        PROGRAM.format(
            init=textwrap.indent(init, " " * 8),
            signature=signature,
            forward=textwrap.indent(forward, " " * 8),
            afterwards=afterwards or f"report = torchvet.check(model, {arguments})",
        )
    )
    return {finding.rule for finding in runpy.run_path(str(path))["report"].findings}


@pytest.mark.parametrize("rule", [rule for rule in PAGES if rule not in NOT_RUN])
def test_the_first_example_is_flagged_and_the_second_is_clean(rule, tmp_path):
    flagged, instead = EXAMPLE.findall(PAGES[rule])
    assert rule in rules_found(flagged, tmp_path / "flagged.py")
    assert rules_found(instead, tmp_path / "instead.py") == set()

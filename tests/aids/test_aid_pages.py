import re

import pytest
import yaml
from harness import ROOT


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", ["torcheck.md", "aids.md"])
def test_the_examples_run(page):
    assert blocks(page, "python")
    for block in blocks(page, "python"):
        names = {}
        exec(block, names)
        if "test_model" in names:
            names["test_model"]()


def test_the_actions_page_has_its_inputs():
    inputs = yaml.safe_load((ROOT / "action.yml").read_text())["inputs"]
    table = re.findall(r"^\| `([a-z-]+)` \|", (ROOT / "docs/action.md").read_text(), re.MULTILINE)
    assert table == list(inputs)
    (workflow,) = map(yaml.safe_load, blocks("action.md", "yaml"))
    assert set(workflow["jobs"]["check"]["steps"][-1]["with"]) <= set(inputs)

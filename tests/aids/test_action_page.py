import re

import yaml
from harness import ROOT
from manual import blocks


def test_the_actions_page_has_its_inputs():
    inputs = yaml.safe_load((ROOT / "action.yml").read_text())["inputs"]
    table = re.findall(r"^\| `([a-z-]+)` \|", (ROOT / "docs/action.md").read_text(), re.MULTILINE)
    assert table == list(inputs)
    (workflow,) = map(yaml.safe_load, blocks("action.md", "yaml"))
    assert set(workflow["jobs"]["check"]["steps"][-1]["with"]) <= set(inputs)

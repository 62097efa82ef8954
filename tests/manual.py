"""Reads the examples out of the docs."""

import re

from harness import ROOT


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def python_block(name, marker):
    (block,) = [block for block in python_blocks(ROOT / "docs" / name) if marker in block]
    return block

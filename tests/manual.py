"""Reads the examples out of the docs."""

import re

from harness import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    """A page is a path, or the name of one in docs/."""
    text = (ROOT / "docs" / page).read_text()
    found = re.findall(r"^( *)```(\w*)\n(.*?)^ *```", text, re.MULTILINE | re.DOTALL)
    return [
        re.sub(f"(?m)^{indent}", "", block) for indent, kind, block in found if kind == language
    ]

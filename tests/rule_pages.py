"""Writes docs/rules.md from what the built `torchvet explain` prints."""

import functools

from harness import ROOT, torchvet

PAGE = ROOT / "docs" / "rules.md"
INTRODUCTION = """\
# Rules

<!-- Written by tests/rule_pages.py from the texts in passes/rules/. Change those. -->

`torchvet explain RULE`, SARIF and the HTML report show these same pages. Each heading has the level
of a finding that is certain. [Findings](findings.md) lists the rules and explains the verdicts.
"""


@functools.cache
def pages():
    names = [line.split()[0] for line in torchvet("explain").stdout.splitlines()]
    return {name: torchvet("explain", name).stdout for name in names}


def document():
    return "\n#".join([INTRODUCTION, *pages().values()])


if __name__ == "__main__":
    PAGE.write_text(document())

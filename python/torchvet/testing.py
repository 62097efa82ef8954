"""For a project's own tests."""

import os
from typing import Any

from torch import nn

from torchvet._check import FindingsError, Level, Report, check

__all__ = ["assert_healthy"]


def assert_healthy(
    model: nn.Module | str | os.PathLike[str],
    example: object = None,
    *arguments: Any,
    fail_on: Level | None = None,
    **options: Any,
) -> Report:
    """Checks a model as `torchvet.check` does, and fails with the report on a finding.

    `fail_on` is the lowest level that fails: by default the settings' `fail-on`, or else "warning".
    """
    __tracebackhide__ = True  # pytest then ends the traceback at the test's own line.
    report = check(model, example, *arguments, **options)
    try:
        report.raise_on_findings(fail_on)
    except FindingsError as error:
        # The first line is what a summary of failed tests shows.
        rules = dict.fromkeys(finding.rule for finding in report.findings)
        raise FindingsError(f"{', '.join(rules)}\n{error}") from None
    return report

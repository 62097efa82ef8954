"""Reads what a NumericError points at."""

import linecache


def line_of(error):
    finding = getattr(error, "value", error).finding
    return linecache.getline(finding.file, finding.line).strip()

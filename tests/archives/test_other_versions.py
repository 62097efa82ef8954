"""Archives that the oldest and the newest supported torch wrote give the same findings.

To add a version, run this with it:

    PYTHONPATH=tests python tests/archives/small_archives.py faulty tests/archives

`./dev versions` also names a folder of fresh ones.
"""

import os
from pathlib import Path

import pytest
from harness import FORMS, check_file

HERE = Path(__file__).parent
FRESH = Path(os.environ.get("TORCHVET_WRITTEN_ARCHIVES", HERE))
FOLDERS = sorted({HERE / "torch_2_10", HERE / "torch_2_14", *FRESH.glob("torch_2_1*")})


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_findings(folder, form):
    (path,) = folder.glob(f"{form}.*")
    report = check_file(path, "--example", folder / "example.pt")
    found = {finding.rule: finding for finding in report.findings}
    assert sorted(report.rules) == [
        "device/unregistered-tensor",
        "gradient/unused-parameter",
        "range/missing-clamp",
    ]
    assert found["gradient/unused-parameter"].names == {"unused.weight", "unused.bias"}
    log = found["range/missing-clamp"]
    assert log.verdict == "confirmed" and log.file.endswith("small_archives.py") and log.line > 0
    assert report.notices == []

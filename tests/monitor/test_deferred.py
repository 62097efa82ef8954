"""The logic that a GPU's probes need, which are read once for each step, on CPU tensors."""

import os
import subprocess
import sys
from pathlib import Path


def test_trap_and_watch_with_deferred_probes():
    files = [Path(__file__).with_name(name) for name in ("test_trap.py", "test_watch.py")]
    files.append(f"{Path(__file__).with_name('test_watch_corpus.py')}::test_stops_at_the_line")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *map(str, files)],
        env=os.environ | {"TORCHVET_PROBES": "aten"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-6000:]

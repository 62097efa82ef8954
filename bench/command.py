"""Times how soon the command answers, and many models in one call against one call for each."""

import statistics
import tempfile
from functools import partial
from pathlib import Path

import torch
from whole_checks import harness, run_quietly, seconds_of, zoo

COMMAND = harness.BIN / "torchvet"
MODELS = 8


def median_seconds(turns: int, *arguments: str | Path) -> float:
    run = partial(run_quietly, [COMMAND, *arguments])
    return statistics.median(seconds_of(run) for _ in range(turns))


def time_answers() -> None:
    for word in ("--help", "--version", "explain"):
        print(f"{word:32}{1000 * median_seconds(21, word):8.1f} ms")


def time_many(folder: Path) -> None:
    paths = []
    for name, build in list(zoo.MODELS.items())[:MODELS]:
        torch.manual_seed(0)
        paths.append(harness.save(*build(), "trace", folder).rename(folder / f"{name}.pt"))
    times = {
        "a call for each": sum(median_seconds(3, "check", path) for path in paths),
        "one call, --jobs 1": median_seconds(3, "check", folder, "--jobs", "1"),
        "one call": median_seconds(3, "check", folder),
    }
    for way, seconds in times.items():
        print(f"{f'{MODELS} models, {way}':32}{seconds:8.2f} s")


if __name__ == "__main__":
    time_answers()
    with tempfile.TemporaryDirectory() as scratch:
        time_many(Path(scratch))

"""Times whole checks against Python's loading the model, and instrumented training steps."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
import torchvet

TESTS = Path(__file__).parent.parent / "tests"
sys.path += [str(TESTS), str(TESTS / "corpus")]
harness, real_models, zoo = map(import_module, ("harness", "real_models", "zoo"))

PROCESS_TURNS = 3
STEP_SECONDS = 2.0
FEWEST_STEPS = 10


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def run_quietly(command: Sequence[str | Path]) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode not in (0, 1):
        raise RuntimeError(done.stderr)


def time_checks(folder: Path) -> None:
    print(f"\nWhole processes in seconds, the best of {PROCESS_TURNS} in turns")
    print(f"{'':22}{'Python loads it':>16}{'check --static':>16}{'check':>10}")
    for name, build in real_models.MODELS.items():
        net, example = build()
        model = real_models.WithLoss(net)
        for form, loader in (("trace", "jit"), ("export", "export")):
            path = harness.save(model, example, form, folder)
            check = [harness.BIN / "torchvet", "check", path]
            load = [sys.executable, "-c", f"import torch; torch.{loader}.load({str(path)!r})"]
            commands = [
                partial(run_quietly, words) for words in (load, [*check, "--static"], check)
            ]
            turns = [list(map(seconds_of, commands)) for _ in range(PROCESS_TURNS)]
            python, static, full = map(min, zip(*turns, strict=True))
            print(f"{name + ', ' + form:22}{python:16.2f}{static:16.2f}{full:10.2f}")
        calls: list[Callable[[], object]] = [
            partial(step, model, example),
            partial(torchvet.check, model, example, static=True),
            partial(torchvet.check, model, example),
        ]
        one_step, static, full = (
            min(seconds_of(call) for _ in range(PROCESS_TURNS)) for call in calls
        )
        print(f"{name + ', live':22}{f'(a step: {one_step:.2f})':>16}{static:16.2f}{full:10.2f}")


def step(model: Any, example: tuple[torch.Tensor, ...]) -> None:
    model.zero_grad()
    model(*example).backward()


def load(path: Path) -> Any:
    if path.suffix == ".pt2":
        return torch.export.load(path).module()
    return torch.jit.load(path)  # type: ignore[no-untyped-call]


def overhead(plain: Any, checked: Any, example: tuple[torch.Tensor, ...]) -> float:
    """The median, over turns, of an instrumented step's time against the plain one beside it."""
    # With the same memory behind both, only the checks differ.
    for own, shared in zip(checked.parameters(), plain.parameters(), strict=True):
        own.data = shared.data
    steps = [partial(step, model, example) for model in (plain, checked)]
    for warm_up in 3 * steps:
        warm_up()
    ratios: list[float] = []
    end = time.perf_counter() + STEP_SECONDS
    while len(ratios) < FEWEST_STEPS or time.perf_counter() < end:
        first, second, third, fourth = map(seconds_of, (*steps, *reversed(steps)))
        ratios.append((second + third) / (first + fourth))
    return 100 * (statistics.median(ratios) - 1)


def time_instrumented(folder: Path) -> None:
    print("\nWhat the checks add to a training step, in percent")
    found = []
    for name, build in zoo.MODELS.items():
        for form in ("trace", "export"):
            torch.manual_seed(0)
            model, example = build()
            try:
                path = harness.save(model, example, form, folder)
            except Exception:  # PyTorch cannot save it in that form.
                continue
            checked = path.with_stem("checked")
            run_quietly([harness.BIN / "torchvet", "instrument", path, "-o", checked])
            found.append(overhead(load(path), load(checked), example))
            print(f"{name + ', ' + form:28}{found[-1]:6.1f}", flush=True)
    print(
        f"median {statistics.median(found):.1f}, worst {max(found):.1f}, of {len(found)} archives"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        time_checks(Path(scratch))
        time_instrumented(Path(scratch))

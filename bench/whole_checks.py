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
from typing import Any, NamedTuple

import torch
import torchvet
import transformers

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
    # Status 1 is findings, or else a traceback of Python's.
    if done.returncode not in (0, 1) or "Traceback" in done.stderr:
        raise RuntimeError(done.stderr)


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost_of(command: Sequence[str | Path], folder: Path) -> Cost:
    # A child of this large process would start with its peak, so `time` stands in between.
    peak = folder / "peak.txt"
    seconds = seconds_of(partial(run_quietly, ["time", "-qf%M", f"-o{peak}", *command]))
    return Cost(seconds, int(peak.read_text()) * 1024 / 1e6)


def best_costs(commands: Sequence[Sequence[str | Path]], folder: Path) -> list[Cost]:
    """Each command's shortest time and highest peak, with the commands taken in turns."""
    turns = [[cost_of(command, folder) for command in commands] for _ in range(PROCESS_TURNS)]
    return [
        Cost(min(cost.seconds for cost in costs), max(cost.megabytes for cost in costs))
        for costs in zip(*turns, strict=True)
    ]


def show_row(title: str, cells: Sequence[Cost | str]) -> None:
    texts = [c if isinstance(c, str) else f"{c.seconds:.2f} s {c.megabytes:5.0f} MB" for c in cells]
    print(f"{title:20}" + "".join(f"{text:>20}" for text in texts), flush=True)


def time_archive(path: Path, example: Path) -> list[Cost]:
    """Python loads it, Python also takes a training step, `check --static` and `check`."""
    exported = path.suffix == ".pt2"
    loads = f"import torch; model = torch.{'export' if exported else 'jit'}.load({str(path)!r})"
    trains = f"model{'.module()' * exported}(*torch.load({str(example)!r})).backward()"
    check = [harness.BIN / "torchvet", "check", path]
    python = [[sys.executable, "-c", code] for code in (loads, f"{loads}; {trains}")]
    return best_costs([*python, [*check, "--static"], check], path.parent)


def time_meta_llama(folder: Path) -> Cost:
    with torch.device("meta"):
        # The default configuration is that of Llama 2 with 7 billion parameters.
        config = transformers.LlamaConfig(use_cache=False)
        model = zoo.OwnLoss(transformers.LlamaForCausalLM(config))
        tokens = torch.zeros(1, config.max_position_embeddings, dtype=torch.long)
        path = harness.save(model, (tokens, tokens.clone()), "export", folder)
    (cost,) = best_costs([[harness.BIN / "torchvet", "check", path]], folder)
    billions = sum(parameter.numel() for parameter in model.parameters()) / 1e9
    show_row(f"llama {billions:.1f}B, meta", ["", "", "", cost])
    return cost


def show_goals(costs: dict[tuple[str, str], list[Cost]], llama: Cost) -> None:
    goals = [("check of the Llama on the meta device, in s", llama.seconds, 2.0)]
    for form, share in (("export", 1 / 10), ("trace", 1 / 3)):
        loads, trains, static, full = costs["bert_base", form]
        goals += [
            (f"bert_base, {form}: --static over loading", static.seconds / loads.seconds, share),
            (f"bert_base, {form}: --static in MB", static.megabytes, 250),
            (f"bert_base, {form}: check over a step", full.seconds / trains.seconds, 1 / 2),
        ]
    print()
    for name, figure, goal in goals:
        print(f"{name:45}{figure:8.3g}, goal {goal:.3g}: {'met' if figure <= goal else 'MISSED'}")


def time_checks(folder: Path) -> None:
    print(f"\nWhole processes: the best time and the highest peak of {PROCESS_TURNS} in turns")
    show_row("", ["Python loads it", "and takes a step", "check --static", "check"])
    costs = {}
    for name, build in real_models.MODELS.items():
        net, example = build()
        model = real_models.WithLoss(net)
        torch.save(example, folder / "example.pt")
        for form in ("trace", "export"):
            path = harness.save(model, example, form, folder)
            costs[name, form] = time_archive(path, folder / "example.pt")
            show_row(f"{name}, {form}", costs[name, form])
        calls: list[Callable[[], object]] = [
            partial(step, model, example),
            partial(torchvet.check, model, example, static=True),
            partial(torchvet.check, model, example),
        ]
        times = [min(seconds_of(call) for _ in range(PROCESS_TURNS)) for call in calls]
        show_row(f"{name}, live", ["", *(f"{seconds:.2f} s{'':9}" for seconds in times)])
    show_goals(costs, time_meta_llama(folder))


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

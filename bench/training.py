"""What each tool adds to a training step, timed in turns in one process."""

import argparse
import collections
import contextlib
import copy
import importlib
import os
import random
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
import torchvet
import transformers
from torch import nn

Built = tuple[nn.Module, torch.Tensor, torch.Tensor]
PATIENCE = 20
PEERS = {"trap": "detect_anomaly", "watch": "detect_anomaly", "torchvet.torcheck": "torcheck"}


class Logits(nn.Module):
    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, tokens: torch.Tensor) -> Any:
        return self.net(tokens).logits.flatten(0, 1)


def mlp(batch: int) -> Built:
    layers = nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10)
    return nn.Sequential(*layers), torch.randn(8 * batch, 64), torch.randint(10, (8 * batch,))


def resnet18(batch: int) -> Built:
    # Imported here, since the offline kit for GPUs has no room for it.
    model = importlib.import_module("torchvision.models").resnet18(num_classes=10)
    return model, torch.randn(batch, 3, 112, 112), torch.randint(10, (batch,))


def language(kind: Any, batch: int, length: int, **config: Any) -> Built:
    net = kind(kind.config_class(use_cache=False, **config))
    tokens = torch.randint(net.config.vocab_size, (batch, length))
    return Logits(net), tokens, tokens.roll(-1, 1).flatten()


def models(on_gpu: bool) -> dict[str, Callable[[], Built]]:
    """On two cores the language models are narrower and shallower than the published ones."""
    batch, length = (8, 1024) if on_gpu else (4, 64)
    small = {
        "vocab_size": 8000,
        "hidden_size": 384,
        "num_hidden_layers": 4,
        "num_attention_heads": 6,
    }
    gpt2 = {} if on_gpu else small
    return {
        "mlp": lambda: mlp(batch),
        "resnet18": lambda: resnet18(batch),
        "gpt2": lambda: language(transformers.GPT2LMHeadModel, batch, length, **gpt2),
        "llama": lambda: language(
            transformers.LlamaForCausalLM, batch, length, intermediate_size=1024, **small
        ),
    }


class Run:
    """One tool's own modules and optimizer, on weights and optimizer state that all tools share."""

    def __init__(self, built: Built, state: Any, options: argparse.Namespace) -> None:
        model, self.inputs, self.labels = built
        shared = {id(tensor): tensor for tensor in (*model.parameters(), *model.buffers())}
        self.model = copy.deepcopy(model, shared)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-5)
        self.optimizer.state = state
        self.device, self.dtype = torch.device(options.device), getattr(torch, options.dtype)
        self.block: Callable[[], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext

    def step(self) -> None:
        self.optimizer.zero_grad()
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            loss = nn.functional.cross_entropy(self.model(self.inputs), self.labels)
        loss.backward()  # type: ignore[no-untyped-call]
        self.optimizer.step()

    def seconds_per_step(self, steps: int) -> float:
        with self.block():
            start = time.perf_counter()
            for _ in range(steps):
                self.step()
            if self.device.type == "cuda":
                torch.cuda.synchronize(self.device)
            return (time.perf_counter() - start) / steps


def with_all_checks(library: ModuleType, run: Run) -> None:
    library.register(run.optimizer)
    library.add_module(
        run.model, changing=True, output_range=(-1e4, 1e4), check_nan=True, check_inf=True
    )


def with_watch(run: Run) -> None:
    watch = torchvet.watch(run.model, run.optimizer, patience=PATIENCE)
    watch.pause()

    @contextlib.contextmanager
    def resumed() -> Iterator[None]:
        watch.resume()
        yield
        watch.pause()

    run.block = resumed


TOOLS: dict[str, Callable[[Run], None]] = {
    "plain": lambda run: None,
    "plain again": lambda run: None,
    "detect_anomaly": lambda run: setattr(run, "block", torch.autograd.detect_anomaly),
    "trap": lambda run: setattr(run, "block", torchvet.trap),
    "watch": with_watch,
    "torcheck": lambda run: with_all_checks(importlib.import_module("torcheck"), run),
    "torchvet.torcheck": lambda run: with_all_checks(
        importlib.import_module("torchvet.torcheck"), run
    ),
}


def prepared(name: str, options: argparse.Namespace) -> dict[str, Run]:
    torch.manual_seed(0)
    model, inputs, labels = models(options.device != "cpu")[name]()
    built = model.to(options.device), inputs.to(options.device), labels.to(options.device)
    state: Any = collections.defaultdict(dict)
    runs = {tool: Run(built, state, options) for tool in ("plain", *options.tools)}
    for tool, run in runs.items():
        TOOLS[tool](run)
    return runs


def typical(added: list[float], steps: int) -> float:
    """The median, and its share of the steps in which a watch fingerprints the weights."""
    if steps > 1:
        return statistics.median(added)
    usual, with_fingerprints = statistics.median(added), statistics.median(added[::PATIENCE])
    return usual + (with_fingerprints - usual) / PATIENCE


def compare(name: str, options: argparse.Namespace) -> None:
    runs = prepared(name, options)
    runs["plain"].seconds_per_step(3)
    steps = PATIENCE if runs["plain"].seconds_per_step(3) < 0.01 else 1
    times: dict[str, list[float]] = {tool: [] for tool in runs}
    dice = random.Random(0)
    for _ in range(options.turns * (5 if steps > 1 else 1)):
        for tool in dice.sample(list(runs), len(runs)):
            times[tool].append(runs[tool].seconds_per_step(steps))
    plain = times.pop("plain")
    step = statistics.median(plain)
    print(f"{name}: a plain step takes {step * 1e3:.2f} ms")
    added = {
        tool: typical([one - other for one, other in zip(taken, plain, strict=True)], steps)
        for tool, taken in times.items()
    }
    for tool, cost in added.items():
        peer = PEERS.get(tool, "")
        share = f", {cost / added[peer]:.3f} of what {peer} adds" if peer in added else ""
        print(f"  {tool:18} {cost / step:+8.1%}{share}", flush=True)
    is_gpu_goal = options.device == "cuda" and {"watch", "detect_anomaly"} <= added.keys()
    if is_gpu_goal and added["watch"] > 0.1 * min(step, added["detect_anomaly"]):
        raise SystemExit("watch adds over 10%, or over a tenth of what detect_anomaly adds")


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def measure_memory(options: argparse.Namespace) -> None:
    print("resident MB of the MLP's run after 1,000 steps, and after 10,000 more")
    for tool, run in prepared("mlp", options).items():
        if tool in PEERS:
            run.seconds_per_step(1000)
            before = resident_megabytes()
            run.seconds_per_step(10_000)
            print(f"  {tool:18} {before:.1f} {resident_megabytes():.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="float32", help="for autocast")
    parser.add_argument("--models", nargs="*", default=list(models(False)))
    parser.add_argument("--tools", nargs="*", default=list(TOOLS)[1:], choices=TOOLS)
    parser.add_argument("--turns", type=int, default=4 * PATIENCE + 1)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    for name in options.models:
        compare(name, options)
    if "mlp" in options.models:
        measure_memory(options)


if __name__ == "__main__":
    main()

"""Keeps the batches of a watched step, so that the one at fault can be saved as a witness."""

import io
import os
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_map

from torchvet import _native
from torchvet._arguments import plain, unwrapped
from torchvet._replay import WITNESS_VERSION
from torchvet._walk import tensors_in
from torchvet._watch_hooks import Hook

_MOST_PER_STEP = 256


@dataclass
class _Batch:
    clock: int
    inputs: Any
    kwargs: Any
    training: bool
    generators: dict[str, torch.Tensor]
    outputs: list[tuple[torch.Size, torch.dtype]] = field(default_factory=list)


def _kept(value: object) -> object:
    """A copy, since a model or a loader may overwrite it. A witness holds no other objects."""
    if isinstance(value, torch.Tensor):
        return value.detach().clone()
    return value if type(value) in (bool, int, float, str) else None


def _is_training_call() -> bool:
    """A tracer and `torch.func` pass stand-ins for tensors, which cannot be kept."""
    is_traced = torch._C._is_tracing() or torch._C._are_functorch_transforms_active()
    return torch.is_grad_enabled() and not is_traced


def _on_cpu(value: Any) -> Any:
    return tree_map(lambda one: one.cpu() if isinstance(one, torch.Tensor) else one, value)


class Batches:
    def __init__(
        self, model: nn.Module, folder: str | os.PathLike[str], watch: _native.Watch
    ) -> None:
        self._model, self._folder, self._watch = model, Path(folder).absolute(), watch
        self._folder.mkdir(parents=True, exist_ok=True)
        self._batches: deque[_Batch] = deque(maxlen=_MOST_PER_STEP)
        self.forget = self._batches.clear

    def attach(self) -> list[torch.utils.hooks.RemovableHandle]:
        return [
            self._model.register_forward_pre_hook(Hook(self._begin), with_kwargs=True),
            self._model.register_forward_hook(Hook(self._end)),
        ]

    def _begin(self, model: nn.Module, inputs: object, kwargs: object) -> None:
        if not _is_training_call():
            return
        generators = {"cpu": torch.get_rng_state()}
        if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
            generators["cuda"] = torch.cuda.get_rng_state()
        clock = self._watch.clock
        inputs, kwargs = tree_map(_kept, plain((inputs, kwargs)))
        self._batches.append(_Batch(clock, inputs, kwargs, model.training, generators))

    def _end(self, _model: nn.Module, _inputs: object, output: object) -> None:
        if self._batches and _is_training_call():
            outputs = tensors_in(output).values()
            self._batches[-1].outputs = [(y.shape, y.dtype) for y in outputs if y.requires_grad]

    def save(self, clock: int, stem: str) -> str | None:
        """Writes the batch that was running at that time, if there is one."""
        batch = next((one for one in reversed(self._batches) if one.clock <= clock), None)
        if batch is None:
            return None
        dice = torch.Generator().manual_seed(0)
        witness = {
            "version": WITNESS_VERSION,
            "inputs": batch.inputs,
            "kwargs": batch.kwargs,
            # Gathering a sharded parameter would need the other ranks.
            "parameters": {
                name: parameter.detach()
                for name, parameter in unwrapped(self._model).named_parameters()
                if type(parameter) is nn.Parameter
            },
            "training": batch.training,
            "seed": 0,
            "generators": batch.generators,
            "grad_outputs": tuple(
                ((torch.rand(shape, generator=dice, device="cpu") + 0.5) / shape.numel()).to(dtype)
                for shape, dtype in batch.outputs
            ),
        }
        contents = io.BytesIO()
        torch.save(_on_cpu(witness), contents)
        names = (self._folder / f"{stem}{f'-{n}' if n else ''}.pt" for n in range(1 << 30))
        path = str(next(name for name in names if not name.exists()))
        _native.write_file(path, contents.getvalue())
        return path

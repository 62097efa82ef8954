"""`torchvet.replay`: runs a witness in stock PyTorch."""

import dataclasses
import inspect
import os
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from torchvet._arguments import unwrapped
from torchvet._native import InputError
from torchvet._snapshot import Snapshot, seed_generators
from torchvet._walk import tensors_in

WITNESS_VERSION = 1


@dataclass
class Replay:
    """What a witness gave. It is true if the model failed."""

    output: Any = None
    gradients: dict[str, torch.Tensor] = dataclasses.field(default_factory=dict)
    error: Exception | None = None
    # The paths of the outputs, buffers and gradients that hold NaN or infinity.
    not_finite: list[str] = dataclasses.field(default_factory=list)

    def __bool__(self) -> bool:
        return self.error is not None or bool(self.not_finite)


def _load(path: str | os.PathLike[str]) -> dict[str, Any]:
    witness = torch.load(path, weights_only=True)
    if not isinstance(witness, dict) or "version" not in witness:
        raise InputError(f"{path} is no witness; torchvet check --witness-dir DIR writes them")
    if witness["version"] != WITNESS_VERSION:
        raise InputError(f"{path} was written by a newer torchvet; upgrade to replay it")
    return witness


def _as_annotated(value: Any, annotation: Any, device: torch.device) -> Any:
    """A witness holds a dataclass as a dict of its fields, and all tensors on the CPU."""
    if isinstance(value, torch.Tensor):
        return value.to(device)
    if isinstance(value, dict):
        is_dataclass = isinstance(annotation, type) and dataclasses.is_dataclass(annotation)
        hints = typing.get_type_hints(annotation) if is_dataclass else {}
        fields = {key: _as_annotated(one, hints.get(key), device) for key, one in value.items()}
        return annotation(**fields) if is_dataclass else fields
    if isinstance(value, (tuple, list)):
        elements = [_as_annotated(one, None, device) for one in value]
        return annotation(*elements) if hasattr(annotation, "_fields") else type(value)(elements)
    return value


def _arguments(model: nn.Module, witness: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    try:
        names = list(inspect.signature(model.forward).parameters)
        hints = typing.get_type_hints(model.forward)
    except (NameError, TypeError, ValueError):  # TorchScript has no Python signature.
        names, hints = [], {}
    device = next(model.parameters(), torch.empty(0)).device
    names += [""] * len(witness["inputs"])
    args = [
        _as_annotated(x, hints.get(n), device)
        for x, n in zip(witness["inputs"], names, strict=False)
    ]
    return args, {n: _as_annotated(x, hints.get(n), device) for n, x in witness["kwargs"].items()}


def _is_finite(tensor: torch.Tensor) -> bool:
    return bool((tensor.coalesce().values() if tensor.is_sparse else tensor).isfinite().all())


def _run(
    model: nn.Module, witness: dict[str, Any], loss: Callable[..., object] | None, result: Replay
) -> None:
    inner = unwrapped(model)
    args, kwargs = _arguments(inner, witness)
    target = next((name for name in ("loss.target", "target") if name in kwargs), None)
    targets = [kwargs.pop(target)] if loss is not None and target else []
    finite_buffers = {name for name, buffer in model.named_buffers() if _is_finite(buffer)}
    seed_generators(witness["seed"])
    for device, state in witness.get("generators", {}).items():
        if device == "cpu":
            torch.set_rng_state(state)
        elif torch.cuda.is_available():
            torch.cuda.set_rng_state(state)
    try:
        result.output = inner(*args, **kwargs)
        if loss is not None:
            result.output = loss(result.output, *targets)
        roots = [y for y in tensors_in(result.output).values() if y.requires_grad]
        seeds = [g.to(y.device) for y, g in zip(roots, witness["grad_outputs"], strict=False)]
        if seeds:
            torch.autograd.backward(roots[: len(seeds)], seeds)
    except (RuntimeError, ValueError, torch.jit.Error) as error:
        result.error = error
    result.gradients = {name: p.grad for name, p in model.named_parameters() if p.grad is not None}
    found = tensors_in(result.output, "output") | {
        f"{name}.grad": g for name, g in result.gradients.items()
    }
    found |= {name: buffer for name, buffer in model.named_buffers() if name in finite_buffers}
    result.not_finite = [name for name, tensor in found.items() if not _is_finite(tensor)]


def replay(
    model: nn.Module, path: str | os.PathLike[str], loss: Callable[..., object] | None = None
) -> Replay:
    """Runs forward and backward as the witness says, and leaves the model as it was.

    Give the `loss` that the check was given, if any.
    """
    witness = _load(path)
    parameters = dict(model.named_parameters(remove_duplicate=False))
    if unknown := sorted(set(witness["parameters"]) - set(parameters)):
        raise InputError(
            f"the model has no parameter `{unknown[0]}`; replay on the one that was checked"
        )
    snapshot, result = Snapshot((model, *model.parameters(), *model.buffers())), Replay()
    was_training = model.training
    try:
        for tensor in (*model.parameters(), *model.buffers()):
            tensor.data, tensor.grad = tensor.data.clone(), None
        for name, moved in witness["parameters"].items():
            parameters[name].data = moved.to(parameters[name].device)
        # An exported module has its mode baked in, and refuses to change it.
        if was_training != witness["training"] and not isinstance(model, torch.fx.GraphModule):
            model.train(witness["training"])
        # The optimising executor has derivatives of its own.
        with torch.enable_grad(), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            _run(model, witness, loss, result)
    finally:
        if isinstance(model, torch.jit.ScriptModule):
            model.train(was_training)
        snapshot.restore()
    return result

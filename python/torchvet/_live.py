"""A live model as the C++ driver calls it: see bridge/live_model.h."""

import contextlib
import sys
import threading
import warnings
from collections.abc import Callable, Iterable
from types import CodeType, FrameType
from typing import Any

import torch
from torch import nn

from torchvet._arguments import (
    bind,
    bypass_parallel_wrappers,
    copy_with,
    inputs_in,
    plain,
    unwrapped,
)
from torchvet._frames import Frame, frame_at, is_own
from torchvet._hooks import postponing_interrupts, reporting_to, running_eagerly
from torchvet._native import Events, InputError
from torchvet._snapshot import Snapshot, python_generators, seed_generators
from torchvet._stand_in import standing_in
from torchvet._walk import Held, held_by, tensors_in, walk

Optimizers = torch.optim.Optimizer | Iterable[torch.optim.Optimizer]

# A run changes the global generators and some methods of torch's classes.
_ONE_RUN_AT_A_TIME = threading.RLock()


def _caller() -> list[Frame]:
    """The line that asked for the check, for a model that has no Python of its own."""
    frame: FrameType | None = sys._getframe()
    while frame and (is_own(frame.f_code) or "runpy" in frame.f_code.co_filename):
        frame = frame.f_back
    return [frame_at(frame.f_code, frame.f_lasti)._replace(asks_for_check=True)] if frame else []


def optimizers_in(given: Optimizers) -> list[torch.optim.Optimizer]:
    """Trainers wrap an optimizer, and only the one inside runs step hooks."""
    is_several = isinstance(given, Iterable) and not hasattr(given, "param_groups")
    found: list[Any] = list(given) if is_several else [given]  # type: ignore[arg-type]
    if not found or not all(hasattr(one, "param_groups") for one in found):
        raise InputError("optimizer= takes a torch.optim.Optimizer, or a list of them")
    for index in range(len(found)):
        while isinstance(getattr(found[index], "optimizer", None), torch.optim.Optimizer):
            found[index] = found[index].optimizer
    return list({id(one): one for one in found}.values())


def parameters_of(optimizer: torch.optim.Optimizer) -> list[torch.Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _optimized_ids(optimizer: Optimizers | None) -> set[int] | None:
    if optimizer is None:
        return None
    return {id(parameter) for one in optimizers_in(optimizer) for parameter in parameters_of(one)}


class Subject:
    module_call: CodeType = nn.Module._call_impl.__code__

    def __init__(
        self,
        model: nn.Module,
        example: object,
        loss: Callable[..., object] | None = None,
        target: object = None,
        optimizer: Optimizers | None = None,
        name: str | None = None,
    ) -> None:
        if target is not None and loss is None:
            raise InputError("target= is the second argument of the loss; give loss= too")
        if loss is not None and not callable(loss):
            raise InputError("loss= takes a function of the model's output, not its result")
        if any(map(nn.parameter.is_lazy, (*model.parameters(), *model.buffers()))):
            raise InputError(
                "the model has lazy layers without weights; call it once before the check"
            )
        self._model, self._inner, self._loss = model, unwrapped(model), loss
        self._optimized = _optimized_ids(optimizer)
        self._paths = {id(obj): path for path, obj in walk(model) if isinstance(obj, nn.Module)}
        self._paths |= {id(module): path for path, module in model.named_modules()}
        self._caller = _caller()
        self._has_run = False
        self.name = name or type(self._inner).__name__
        self.training = model.training

        self._args, self._kwargs = bind(self._inner, example)
        self._targets: dict[str, Any] = {} if target is None else {"target": target}
        if "target" in self._args or "target" in self._kwargs:
            self._targets = {f"loss.{name}": value for name, value in self._targets.items()}
        self.inputs: dict[str, torch.Tensor] = {}
        for group in (self._args, self._kwargs, self._targets):
            for argument, value in group.items():
                if any(value is other for other in self.inputs.values()):
                    value = group[argument] = value.detach()
                self.inputs |= inputs_in(value, argument)

    def plain_arguments(self) -> list[tuple[str, object, bool]]:
        positional = [(name, plain(value), False) for name, value in self._args.items()]
        named = self._kwargs | self._targets
        return positional + [(name, plain(value), True) for name, value in named.items()]

    def held(self) -> list[Held]:
        held = held_by(self._model)
        if isinstance(self._loss, nn.Module):
            held += held_by(self._loss, "loss")
        for one in held:
            one.optimized = None if self._optimized is None else id(one.tensor) in self._optimized
        return held

    def enter(self, seed: int, events: Events) -> None:
        self._events = events
        with contextlib.ExitStack() as stack:
            stack.enter_context(_ONE_RUN_AT_A_TIME)
            stack.enter_context(postponing_interrupts(self.enter, self.leave))
            stack.callback(Snapshot((self._model, self._loss)).restore)
            stack.enter_context(running_eagerly())
            stack.enter_context(reporting_to(events))
            # cuDNN's recurrent layers have no backward in eval mode.
            if any(
                isinstance(one, nn.RNNBase) and not one.training for one in self._inner.modules()
            ):
                stack.callback(torch._C._set_cudnn_enabled, torch._C._get_cudnn_enabled())
                torch._C._set_cudnn_enabled(False)
            if self._has_run:  # The first run has shown the model's warnings.
                stack.enter_context(warnings.catch_warnings())
                warnings.simplefilter("ignore")
            self._has_run = True
            bypass_parallel_wrappers(self._inner)
            seed_generators(seed)
            self._undo = stack.pop_all()

    def leave(self) -> None:
        del self._events
        self._undo.close()

    def move_to(self, device: str) -> None:
        self._undo.enter_context(standing_in(torch.device(device)))
        for module in (self._inner, self._loss):
            if isinstance(module, nn.Module):
                module.to(device)

    def forward(self, inputs: list[torch.Tensor]) -> list[torch.Tensor]:
        tensors = dict(zip(map(id, self.inputs.values()), inputs, strict=True))
        args, kwargs, targets = copy_with((self._args, self._kwargs, self._targets), tensors)
        generators = python_generators()
        output = self._inner(*args.values(), **kwargs)
        if self._loss is not None:
            self._events.loss_begins()
            output = self._loss(output, *targets.values())
        if python_generators() != generators:
            self._events.drew_random()
        return list(tensors_in(output).values())

    def path_in(self, frame: FrameType) -> str:
        return self._paths.get(id(frame.f_locals["self"]), "")

    def describe(self, frames: list[tuple[CodeType, int]]) -> list[Frame]:
        return self._caller + [frame_at(code, at) for code, at in frames if not is_own(code)]

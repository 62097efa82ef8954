"""`torchvet.trap`, and the error that it shares with `torchvet.watch`."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any, NoReturn

import torch
from torch.optim.optimizer import (
    Optimizer,
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from torchvet import _native
from torchvet._check import Finding
from torchvet._live import parameters_of
from torchvet._watch_hooks import PLAIN_OPTIMIZERS, is_capturing

# A smaller one can round to zero, and the step then divides zero by zero.
_LEAST_EPS = 1e-30


class NumericError(RuntimeError):
    """A NaN, an infinity or an output out of its range. The message is the report."""

    finding: Finding
    operator: str | None = None
    step: int | None = None
    rank: int | None = None


def error_for(incident: _native.Incident) -> NumericError:
    error = NumericError("\n" + incident.render().rstrip("\n"))
    error.finding, error.operator = Finding(**incident.fields()), incident.operator or None
    return error


def raise_for(incident: _native.Incident) -> NoReturn:
    __tracebackhide__ = True
    raise error_for(incident)


def _settle() -> None:
    if not is_capturing():
        _native.settle()


def _is_plain(optimizer: Optimizer) -> bool:
    """Whether its step runs only PyTorch's own code, which makes no NaN of ordinary numbers."""
    return (
        type(optimizer) in PLAIN_OPTIMIZERS
        and not (optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks)
        and all(group.get("eps", 1) >= _LEAST_EPS for group in optimizer.param_groups)
    )


class _Steps(threading.local):
    """The hooks around every optimizer's step: see runtime/monitor/plain_step.h."""

    weights: list[torch.Tensor] | None = None

    def before(self, optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if torch.compiler.is_compiling():
            return
        _settle()
        has_closure = any(args[1:]) or any(kwargs.values())
        if not has_closure and _is_plain(optimizer):
            weights = parameters_of(optimizer)
            if _native.begin_plain_step(weights):
                self.weights = weights

    def after(self, *_: object) -> None:
        __tracebackhide__ = True
        if not torch.compiler.is_compiling() and (weights := self.weights):
            self.weights = None
            _native.end_plain_step(weights)


@contextlib.contextmanager
def trap(*, inf: bool = False) -> Iterator[None]:
    """Raises `NumericError` at the operator where a NaN is born, or with `inf` an infinity.

    It is a context manager and a decorator, and covers this thread and the backward passes that it
    starts. On a GPU the error comes at the next optimizer step or at the end of the block.
    """
    outer = _native.set_trap(2 if inf else 1)
    steps = _Steps()
    try:
        with (
            register_optimizer_step_pre_hook(steps.before),
            register_optimizer_step_post_hook(steps.after),
        ):
            yield
    finally:
        _native.set_trap(outer)
        _settle()

"""What a trap does around each optimizer's step: see runtime/monitor/plain_step.h."""

import contextlib
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import torch
from torch.optim.optimizer import (
    Optimizer,
    _global_optimizer_post_hooks,
    _global_optimizer_pre_hooks,
)

from torchvet import _native
from torchvet._live import parameters_of
from torchvet._watch_hooks import PLAIN_OPTIMIZERS, is_capturing

# A smaller one can round to zero, and the step then divides zero by zero.
_LEAST_EPS = 1e-30
# Under a new key for each trap, a compiled step would be compiled anew each time.
_HOOK_KEY = -1


class _Step(threading.local):
    weights: list[torch.Tensor] | None = None


_step = _Step()
_followed_states: weakref.WeakKeyDictionary[Optimizer, object] = weakref.WeakKeyDictionary()
_open_traps = 0
_lock = threading.Lock()


def settle() -> None:
    if not is_capturing():
        _native.settle()


def _is_plain(optimizer: Optimizer) -> bool:
    """Whether its step runs only PyTorch's own code, which makes no NaN of ordinary numbers."""
    if type(optimizer) not in PLAIN_OPTIMIZERS:
        return False
    # A state that is new or was just loaded may hold anything, so its first step is followed.
    if _followed_states.get(optimizer) is not optimizer.state:
        _followed_states[optimizer] = optimizer.state
        return False
    return (
        not (optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks)
        and len(_global_optimizer_pre_hooks) == len(_global_optimizer_post_hooks) == 1
        and all(group.get("eps", 1) >= _LEAST_EPS for group in optimizer.param_groups)
    )


def _before(optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if torch.compiler.is_compiling():
        return
    settle()
    _step.weights = None
    if len(args) == 1 and not kwargs and _is_plain(optimizer):
        weights = parameters_of(optimizer)
        if _native.begin_plain_step(weights):
            _step.weights = weights


def _after(*_: object) -> None:
    __tracebackhide__ = True
    if not torch.compiler.is_compiling() and (weights := _step.weights):
        _step.weights = None
        _native.end_plain_step(weights)


@contextlib.contextmanager
def following_steps() -> Iterator[None]:
    global _open_traps
    with _lock:
        _open_traps += 1
        _global_optimizer_pre_hooks[_HOOK_KEY] = _before
        _global_optimizer_post_hooks[_HOOK_KEY] = _after
    try:
        yield
    finally:
        with _lock:
            _open_traps -= 1
            if not _open_traps:
                del _global_optimizer_pre_hooks[_HOOK_KEY], _global_optimizer_post_hooks[_HOOK_KEY]

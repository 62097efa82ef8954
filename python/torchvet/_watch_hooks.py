"""Hooks that leave no trace in compiled graphs, copies and saved models."""

import contextlib
import weakref
from collections.abc import Callable
from typing import Any

import torch

# The root of a negative number raises no flag of the processor's, and these never take one.
PLAIN_OPTIMIZERS = (torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW, torch.optim.Adagrad)


class Hook:
    """Calls a method for as long as its object lives, and only outside of compiled code."""

    def __init__(self, method: Callable[..., None]) -> None:
        self._method = weakref.WeakMethod(method)

    def __call__(self, *arguments: Any) -> None:
        if not torch.compiler.is_compiling() and (method := self._method()):
            method(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy gets a function that takes anything and does nothing, and needs no torchvet.
        return getattr, (contextlib.nullcontext, "__exit__")


def uncompiled(hook: Callable[..., Any]) -> Callable[..., Any]:
    """For a step that may be compiled. Only then is the slow `disable` wrapper used."""
    disabled = torch.compiler.disable(hook)  # type: ignore[no-untyped-call]
    return lambda *arguments: (disabled if torch.compiler.is_compiling() else hook)(*arguments)


def is_capturing() -> bool:
    """Nothing can be read from a GPU while its stream is being captured in a graph."""
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()  # type: ignore[no-untyped-call]

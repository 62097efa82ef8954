"""Reports what a run does that the dispatcher does not see."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.autograd.function import _SingleLevelFunction

from torchvet._native import Events
from torchvet._walk import tensors_in


@contextlib.contextmanager
def _overriding(owner: type, name: str, value: object) -> Iterator[None]:
    """Each of these is inherited from a class that is written in C++."""
    setattr(owner, name, value)
    try:
        yield
    finally:
        delattr(owner, name)


@contextlib.contextmanager
def reporting_to(events: Events) -> Iterator[None]:
    thread = threading.get_ident()

    def apply(cls: Any, *args: Any, **kwargs: Any) -> Any:
        original = super(_SingleLevelFunction, cls).apply  # type: ignore[misc]
        if threading.get_ident() != thread:
            return original(*args, **kwargs)
        events.function_begins()
        result = None
        try:
            result = original(*args, **kwargs)
            return result
        finally:
            inputs = [x for x in args if isinstance(x, torch.Tensor)]
            outputs = list(tensors_in(result).values())
            events.function_ends(inputs, outputs, "checkpoint" in cls.__name__.lower())

    def leaving_through(name: str) -> Callable[..., Any]:
        original = getattr(torch._C.TensorBase, name)

        def method(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
            if threading.get_ident() == thread:
                events.escapes(tensor)
            return original(tensor, *args, **kwargs)

        return method

    with contextlib.ExitStack() as stack:
        stack.enter_context(_overriding(_SingleLevelFunction, "apply", classmethod(apply)))
        for name in ("numpy", "tolist"):
            stack.enter_context(_overriding(torch.Tensor, name, leaving_through(name)))
        # Nothing can have been compiled if the compiler is not loaded, and loading it is slow.
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())  # type: ignore[no-untyped-call]
        yield

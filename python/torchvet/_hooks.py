"""What is changed in torch and Python for the length of a run."""

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.autograd.function import _SingleLevelFunction

from torchvet._native import Events
from torchvet._walk import tensors_in


@contextlib.contextmanager
def _overriding(owner: object, name: str, value: object) -> Iterator[None]:
    own = vars(owner).get(name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if own is None:
            delattr(owner, name)
        else:
            setattr(owner, name, own)


@contextlib.contextmanager
def standing_in(device: torch.device) -> Iterator[None]:
    """Gives the stand-in device what Python code expects of an accelerator."""
    thread = threading.get_ident()
    run_backward = vars(torch.autograd)["_engine_run_backward"]

    def backward(*args: Any, **kwargs: Any) -> Any:
        """Autograd records nothing there, and all that counts is where a gradient lies."""
        if threading.get_ident() != thread:
            return run_backward(*args, **kwargs)
        inputs = args[4]
        return tuple(map(torch.ones_like, inputs))

    with (
        _overriding(torch, device.type, torch.cpu),
        _overriding(torch.autograd, "_engine_run_backward", backward),
    ):
        yield


@contextlib.contextmanager
def postponing_interrupts() -> Iterator[None]:
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    received = []
    signal.signal(signal.SIGINT, lambda number, frame: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if received:
            handler(signal.SIGINT, None)


@contextlib.contextmanager
def reporting_to(events: Events) -> Iterator[None]:
    """Reports what a run does that the dispatcher does not see."""
    thread = threading.get_ident()

    def apply(cls: Any, *args: Any, **kwargs: Any) -> Any:
        original = super(_SingleLevelFunction, cls).apply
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

    data: Any = vars(torch._C.TensorBase)["data"]

    def read_data(tensor: torch.Tensor) -> Any:
        """`.data` calls no operator, so one is called on it, which gives the cut this line."""
        result = data.__get__(tensor)
        if threading.get_ident() == thread and type(result) is torch.Tensor:
            result.detach()
        return result

    with contextlib.ExitStack() as stack:
        stack.enter_context(_overriding(torch.Tensor, "data", property(read_data, data.__set__)))
        stack.enter_context(_overriding(_SingleLevelFunction, "apply", classmethod(apply)))
        for name in ("numpy", "tolist"):
            stack.enter_context(_overriding(torch.Tensor, name, leaving_through(name)))
        # Nothing can have been compiled if the compiler is not loaded, and loading it is slow.
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        stack.enter_context(torch.jit.optimized_execution(False))  # type: ignore[attr-defined]
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        yield

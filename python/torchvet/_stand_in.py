"""The Python side of frontend/live/stand_in.h."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch

from torchvet._hooks import around_functions, overriding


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

    def apply(call: Callable[[], Any], *_: object) -> Any:
        """Autograd would take the stand-in's tensors for leaves, and refuse writes to them."""
        try:
            return call()
        except RuntimeError as error:
            if "leaf Variable" not in str(error):
                raise
        with torch.no_grad():
            return call()

    def to_type(tensor: torch.Tensor, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
        """For `y.type(x.type())`, since torch cannot read the name that it gives such a tensor."""
        convert = torch._C.TensorBase.type
        if isinstance(dtype, str) and f".{device.type}." in dtype:
            return convert(tensor, dtype.replace(f".{device.type}.", ".")).to(device)
        return convert(tensor, dtype, *args, **kwargs)

    with (
        around_functions(apply),
        overriding(torch.Tensor, "type", to_type),
        overriding(torch, device.type, torch.cpu),
        overriding(torch.autograd, "_engine_run_backward", backward),
    ):
        yield

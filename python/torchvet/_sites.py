"""Tells the monitor what a Python frame is, and spells a place out when it is reported."""

import weakref
from types import CodeType, FrameType

from torch import nn

from torchvet._frames import Frame, frame_at
from torchvet._native import Caller

_MODULE_CALL = nn.Module._call_impl.__code__
_COMPILERS = ("torch._inductor.", "torch._functorch._aot_autograd.")
_AUTOGRAD = {"_make_grads": Caller.BACKWARD_START, "_engine_run_backward": Caller.ENGINE}

# Modules are named from these where possible, whichever module the call began at.
watched_models: weakref.WeakValueDictionary[int, nn.Module] = weakref.WeakValueDictionary()


def role_of(frame: FrameType) -> tuple[bool, bool, Caller]:
    """Whether it is PyTorch's or ours, whether it calls a module, and which caller it is."""
    code, home = frame.f_code, str(frame.f_globals.get("__name__"))
    caller = Caller.OTHER
    if home.startswith("torch.autograd"):
        caller = _AUTOGRAD.get(code.co_name, caller)
    elif home.startswith("torch.") and home.endswith("grad_scaler"):
        caller = Caller.GRAD_SCALER
    elif home.startswith(_COMPILERS):
        caller = Caller.COMPILED
    return home.partition(".")[0] in ("torch", "torchvet"), code is _MODULE_CALL, caller


def locate(
    code: CodeType,
    instruction: int,
    module: weakref.ref[nn.Module] | None,
    outermost: weakref.ref[nn.Module] | None,
) -> tuple[Frame, str]:
    wanted, root = module() if module else None, outermost() if outermost else None
    roots = [*watched_models.values(), *([] if root is None else [root])]
    paths = (path for one in roots for path, part in one.named_modules() if part is wanted)
    return frame_at(code, instruction), next(paths, "")

"""`torchvet.tracebacks`."""

import sys
import threading
import traceback
from collections.abc import Callable
from types import BuiltinFunctionType, FrameType, FunctionType, ModuleType, TracebackType
from typing import NamedTuple

from torch import nn

from torchvet._briefs import Briefs


class _Hooks(NamedTuple):
    main: Callable[[type[BaseException], BaseException, TracebackType | None], object]
    threads: Callable[[threading.ExceptHookArgs], object]


_replaced = _Hooks(sys.__excepthook__, threading.__excepthook__)
_installed = False
_enabled = False


def _variables(frame: FrameType) -> list[tuple[str, object]]:
    # These frames stand between every two layers, and only repeat the arguments of the next.
    if frame.f_globals is vars(nn.modules.module) and frame.f_code.co_name.endswith("_call_impl"):
        return []
    variables = [(str(name), value) for name, value in frame.f_locals.copy().items()]
    if frame.f_locals is not frame.f_globals:
        return variables
    return [
        (name, value)
        for name, value in variables
        if not name.startswith("__")
        and not issubclass(type(value), (type, ModuleType, FunctionType, BuiltinFunctionType))
    ]


def _render(error: BaseException, frames: TracebackType | None) -> str:
    whole = traceback.TracebackException(type(error), error, frames, compact=True)
    scopes: list[tuple[traceback.FrameSummary, list[tuple[str, object]]]] = []
    pending = [(whole, error, frames)]
    while pending:
        shown, error, frames = pending.pop()
        for summary, (frame, _) in zip(shown.stack, traceback.walk_tb(frames), strict=False):
            scopes.append((summary, _variables(frame)))
        linked = [(shown.__cause__, error.__cause__), (shown.__context__, error.__context__)]
        if members := getattr(shown, "exceptions", None):
            linked += zip(members, getattr(error, "exceptions", ()), strict=False)
        pending += [(s, e, e.__traceback__) for s, e in linked if s is not None and e is not None]
    briefs = Briefs(variable for _, variables in scopes for variable in variables)
    for summary, variables in scopes:
        summary.locals = {name: briefs.of_variable(name, value) for name, value in variables}
    return "".join(whole.format())


def _on_error(
    kind: type[BaseException], error: BaseException, frames: TracebackType | None
) -> None:
    # Ctrl-C should not have to wait for a pass over every tensor.
    is_ours = _enabled and isinstance(error, Exception)
    # Another hook may report the crash somewhere, so it still runs.
    if not is_ours or _replaced.main is not sys.__excepthook__:
        _replaced.main(kind, error, frames)
    if is_ours:
        print(_render(error, frames), end="", file=sys.stderr, flush=True)


def _on_thread_error(failure: threading.ExceptHookArgs) -> None:
    error = failure.exc_value if _enabled and isinstance(failure.exc_value, Exception) else None
    if error is None or _replaced.threads is not threading.__excepthook__:
        _replaced.threads(failure)
    if error is not None:
        heading = f"Exception in thread {(failure.thread or threading.current_thread()).name}:\n"
        print(heading + _render(error, failure.exc_traceback), end="", file=sys.stderr, flush=True)


def tracebacks(enabled: bool = True) -> None:
    """Makes an uncaught error, in any thread, show each frame's variables, with tensors in brief.

    `tracebacks(False)` undoes it.
    """
    global _replaced, _installed, _enabled
    _enabled = enabled
    if enabled and not _installed:
        _replaced, _installed = _Hooks(sys.excepthook, threading.excepthook), True
        sys.excepthook, threading.excepthook = _on_error, _on_thread_error
    elif not enabled and (sys.excepthook, threading.excepthook) == (_on_error, _on_thread_error):
        # Beneath a later hook, which may call them, ours stay and only pass errors on.
        (sys.excepthook, threading.excepthook), _installed = _replaced, False

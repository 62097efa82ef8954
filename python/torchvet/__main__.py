"""The `torchvet` command inside Python, for `file.py:function` targets and `devices`."""

import contextlib
import importlib
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import nn

from torchvet import _native
from torchvet._devices import devices
from torchvet._live import Subject
from torchvet._native import InputError


def find_function(source: str, name: str) -> Callable[[], Any]:
    if source.endswith(".py"):
        if not Path(source).is_file():
            raise InputError("there is no such file; check the path")
        sys.path.insert(0, str(Path(source).resolve().parent))
        names = runpy.run_path(source, run_name=f"_torchvet_{Path(source).stem}")
    else:
        names = vars(importlib.import_module(source))
    function: Callable[[], Any] | None = names.get(name)
    if function is None or not callable(function):
        raise InputError(
            f"{source} has no function `{name}`; name one that returns (model, example)"
        )
    return function


def load(target: str) -> Subject:
    source, _, name = target.rpartition(":")
    try:
        built = find_function(source, name)()
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        reason = f"{type(error).__name__}: {error}".splitlines()[0]
        raise InputError(f"it raises ({reason}); make `{name}()` run on its own first") from error
    if not (isinstance(built, tuple) and len(built) in (2, 3) and isinstance(built[0], nn.Module)):
        raise InputError(f"`{name}` returns a {type(built).__name__}; return (model, example)")
    return Subject(built[0], built[1], name=target, **(built[2] if len(built) == 3 else {}))


if __name__ == "__main__":
    # What the model prints must not end up in the report.
    with contextlib.redirect_stdout(sys.stderr):
        sys.exit(_native.main(sys.argv[1:], load, lambda: f"{devices()}\n"))

"""The `torchvet` command inside Python, for `file.py:function` targets and `devices`."""

import atexit
import contextlib
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from torch import nn

from torchvet import _native
from torchvet._devices import devices
from torchvet._live import Subject
from torchvet._native import InputError
from torchvet._snapshot import seed_generators


def import_file(path: Path) -> ModuleType:
    """Imports it as a module of its folder, since libraries look a class's module up by name."""
    if not path.is_file():
        raise InputError("there is no such file; check the path")
    sys.path.insert(0, str(path.resolve().parent))
    name = path.stem.replace(".", "_")
    while name in sys.modules:
        name += "_"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def find_function(source: str, name: str) -> Callable[[], Any]:
    sys.argv = [source]  # A training script may parse its command line.
    module = (
        import_file(Path(source)) if source.endswith(".py") else importlib.import_module(source)
    )
    function: Callable[[], Any] | None = getattr(module, name, None)
    if function is None or not callable(function):
        raise InputError(
            f"{source} has no function `{name}`; name one that returns (model, example)"
        )
    return function


def load(target: str) -> Subject:
    source, _, name = target.rpartition(":")
    seed_generators(0)  # The same weights and example each time give the same report.
    try:
        built = find_function(source, name)()
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        reason = f"{type(error).__name__}: {error}".splitlines()[0]
        raise InputError(f"it raises ({reason}); make `{name}()` run on its own first") from error
    if not (isinstance(built, tuple) and len(built) in (2, 3) and isinstance(built[0], nn.Module)):
        raise InputError(f"`{name}` returns a {type(built).__name__}; return (model, example)")
    options = built[2] if len(built) == 3 else {}
    if not isinstance(options, dict) or not set(options) <= {"loss", "target", "optimizer"}:
        raise InputError(
            f"`{name}` returns a third value; make it a dict of loss, target, optimizer"
        )
    return Subject(built[0], built[1], name=target, **options)


def leave() -> None:
    """Ends a worker as far as the model's code can tell; taking torch apart would only be slow."""
    atexit._run_exitfuncs()
    with contextlib.suppress(Exception):
        sys.stdout.flush()
        sys.stderr.flush()


if __name__ == "__main__":
    # What the model prints must not end up in the report.
    with contextlib.redirect_stdout(sys.stderr):
        sys.exit(_native.main(sys.argv[1:], load, lambda: f"{devices()}\n", leave))

"""`torchvet.check` and its report."""

import html
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from torch import nn

from torchvet import _native
from torchvet._arguments import plain
from torchvet._devices import DeviceLike, parse_device
from torchvet._live import Optimizers, Subject
from torchvet._native import InputError

Level = Literal["note", "warning", "error"]
Ends = tuple[float, float]
_LEVELS = ("note", "warning", "error")


@dataclass(frozen=True)
class Finding:
    rule: str
    level: Level
    verdict: Literal["certain", "confirmed", "possible", "unconfirmed"]
    message: str
    file: str | None
    line: int | None
    module: str
    tensors: tuple[str, ...]
    fix: str
    fix_is_proved: bool
    witness: str | None


class FindingsError(AssertionError):
    """Raised by `Report.raise_on_findings`, with the report as its message."""


class Report:
    """What a check found. Printing it gives the text report, and a notebook shows the page."""

    def __init__(self, checked: _native.Checked) -> None:
        self._checked = checked
        self.findings = [Finding(**fields) for fields in checked.findings()]
        self.notices = checked.notices()
        self.risky_operations, self.proved_safe, self.unmodelled_operators = checked.coverage()
        self.in_baseline, self.ignored_by_comment = checked.left_out()

    def __repr__(self) -> str:
        return self._checked.render("text").rstrip("\n")

    def _repr_html_(self) -> str:
        # A frame keeps the page and the notebook from styling each other. The text inside it is
        # for viewers that strip frames.
        return (
            '<iframe title="torchvet report" style="width: 100%; height: 600px; border: 0" '
            f'srcdoc="{html.escape(self._checked.render("html"))}">'
            f"<pre>{html.escape(repr(self))}</pre></iframe>"
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes SARIF to a .sarif or .json file, the page to an .html file, and else text."""
        name = os.fspath(path)
        _native.write_file(name, self._checked.render(_native.format_for(name)))

    def raise_on_findings(self, level: str | None = None) -> None:
        """The level is by default the settings' `fail-on`, or else "warning"."""
        if level is None:
            level = self._checked.failing_level()
        if level not in _LEVELS:
            raise InputError(f"there is no level {level!r}; use note, warning or error")
        if any(_LEVELS.index(found.level) >= _LEVELS.index(level) for found in self.findings):
            raise FindingsError(f"\n{self}")


def several(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def ends_of(ranges: Mapping[str, Ends]) -> dict[str, Ends]:
    try:
        return {name: (float(low), float(high)) for name, (low, high) in ranges.items()}
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f'{ranges!r} are no ranges; write them as {{"x": (0, 1)}}') from error


def output_ends_of(given: Ends | Mapping[str, Ends] | None) -> dict[str, Ends]:
    return {} if given is None else ends_of(given if isinstance(given, Mapping) else {"": given})


def _spelled(ranges: Mapping[str, Ends]) -> list[str]:
    return [f"{name}={low}:{high}" for name, (low, high) in ranges.items()]


def _layer(options: Mapping[str, Any]) -> dict[str, list[str]]:
    """The options that are given, as the command line spells them."""
    layer = {}
    for name, value in options.items():
        if isinstance(value, bool):
            layer[name] = [str(value).lower()]
        elif isinstance(value, os.PathLike):
            layer[name] = [os.fspath(value)]
        elif value is not None:
            layer[name] = several(value)
    return layer


def check(
    model: nn.Module | str | os.PathLike[str],
    example: object = None,
    loss: Callable[..., object] | None = None,
    optimizer: Optimizers | None = None,
    *,
    target: object = None,
    ranges: Mapping[str, Ends] | None = None,
    weights: Literal["trained", "saved"] | None = None,
    frozen: str | Iterable[str] | None = None,
    output_range: Ends | Mapping[str, Ends] | None = None,
    static: bool | None = None,
    witness_dir: str | os.PathLike[str] | None = None,
    device: DeviceLike | None = None,
    select: str | Iterable[str] | None = None,
    ignore: str | Iterable[str] | None = None,
    baseline: str | os.PathLike[str] | Literal[False] | None = None,
    update_baseline: bool = False,
    config: str | os.PathLike[str] | bool = True,
    name: str | None = None,
) -> Report:
    """Checks a module, or the archive at a path, and leaves it as it was.

    `example` is what `forward` takes: one value, a tuple of them, or a dict of keyword arguments.
    `loss` is called as `loss(output)`, or as `loss(output, target)`. The other options are those of
    `torchvet check`; those that are not given come from the nearest settings file, the one that
    `config` names, or none if that is False. A module goes by `name` there and in the baseline, by
    default that of its class. An error that the model raises on its example is passed on.
    """
    if weights not in ("trained", "saved", None):
        raise InputError(f"weights={weights!r} is not known; use 'trained' or 'saved'")
    subject: Subject | str
    if isinstance(model, nn.Module):
        if example is None:
            raise InputError(
                "a module needs an example; give what forward takes, or () for nothing"
            )
        subject, example = Subject(model, example, loss, target, optimizer, name=name), None
    elif not isinstance(model, (str, os.PathLike)):
        raise InputError(f"a {type(model).__name__} cannot be checked; give an nn.Module or a path")
    elif loss is not None or target is not None or optimizer is not None:
        raise InputError("loss=, target= and optimizer= need the module itself, not an archive")
    elif name is not None:
        raise InputError("name= is for a module; an archive goes by its path")
    else:
        subject = os.fspath(model)
    options = {
        "range": _spelled(ends_of(ranges or {})),
        "output-range": _spelled(output_ends_of(output_range)),
        "weights": weights,
        "frozen": frozen,
        "static": None if static is None else bool(static),
        "witness-dir": witness_dir,
        "device": device if device is None or device == "auto" else str(parse_device(device)),
        "select": select,
        "ignore": ignore,
        "baseline": "" if baseline is False else baseline,
        "update-baseline": bool(update_baseline),
    }
    settings = None if config is True else os.fspath(config or "")
    return Report(_native.check(subject, plain(example), _layer(options), settings))

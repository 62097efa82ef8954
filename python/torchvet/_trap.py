"""`torchvet.trap`, and the error that it shares with `torchvet.watch`."""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import NoReturn

from torchvet import _native
from torchvet._blocks import Block
from torchvet._check import Finding
from torchvet._trap_steps import following_steps, settle


class NumericError(RuntimeError):
    """A NaN, an infinity or an output out of its range. The message is the report."""

    finding: Finding
    operator: str | None = None
    step: int | None = None
    rank: int | None = None


def error_for(incident: _native.Incident) -> NumericError:
    error = NumericError("\n" + incident.render().rstrip("\n"))
    error.finding, error.operator = Finding(**incident.fields()), incident.operator or None
    return error


def raise_for(incident: _native.Incident) -> NoReturn:
    __tracebackhide__ = True
    raise error_for(incident)


@contextlib.contextmanager
def _trapping(inf: bool) -> Iterator[None]:
    outer = _native.set_trap(2 if inf else 1)
    try:
        with following_steps():
            yield
    finally:
        _native.set_trap(outer)
        settle()


def trap(*, inf: bool = False) -> Block:
    """Raises `NumericError` at the operator where a NaN is born, or with `inf` an infinity.

    It is a context manager and a decorator, and covers this thread and the backward passes that it
    starts. On a GPU the error comes at the next optimizer step or at the end of the block.
    """
    return Block(partial(_trapping, inf))

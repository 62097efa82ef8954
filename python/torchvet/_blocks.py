"""What makes `trap` and `evaluation` both context managers and decorators."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import ParamSpec, TypeVar, cast

from torch.utils._contextlib import context_decorator

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Block:
    def __init__(self, begin: Callable[[], AbstractContextManager[None]]) -> None:
        self._begin = begin
        self._entered: list[AbstractContextManager[None]] = []

    def __enter__(self) -> None:
        block = self._begin()
        block.__enter__()
        self._entered.append(block)

    def __exit__(self, *_: object) -> None:
        __tracebackhide__ = True
        self._entered.pop().__exit__(None, None, None)

    def __call__(self, function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        # Unlike contextlib's decorator, this one also covers each resumption of a generator.
        decorate = cast(Callable[..., Callable[Arguments, Result]], context_decorator)
        return decorate(lambda: Block(self._begin), function)

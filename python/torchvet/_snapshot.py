"""Remembers an object graph and the random generators, so that a run can leave no trace."""

import random
import sys
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from torchvet._walk import dict_of, slots_of, walk


def _restore_dict(target: dict[Any, Any], items: list[tuple[Any, Any]]) -> None:
    now = dict.items(target)
    if len(now) != len(items) or any(
        a is not c or b is not d for (a, b), (c, d) in zip(now, items, strict=True)
    ):
        target.clear()
        for key, value in items:
            target[key] = value


def _restore_collection(target: Any, elements: list[Any]) -> None:
    if len(target) != len(elements) or any(
        a is not b for a, b in zip(target, elements, strict=True)
    ):
        target.clear()
        (target.update if isinstance(target, set) else target.extend)(elements)


def _tensor_restorer(tensor: torch.Tensor) -> Callable[[], None]:
    data, grad, requires_grad = (
        tensor.data,
        tensor.grad if tensor.is_leaf else None,
        tensor.requires_grad,
    )
    is_leaf = tensor.is_leaf

    def restore() -> None:
        if not is_leaf or tensor.is_inference():
            return
        if not tensor.is_leaf:  # A buffer that was updated in place with a graph attached.
            tensor.detach_()
        tensor.data = data
        tensor.requires_grad_(requires_grad)
        tensor.grad = grad

    return restore


def _generator_restorers() -> list[Callable[[], object]]:
    generators = [torch.default_generator]
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        generators += torch.cuda.default_generators
    restorers: list[Callable[[], object]] = [
        partial(g.set_state, g.get_state()) for g in generators
    ]
    restorers.append(partial(random.setstate, random.getstate()))
    if numpy := sys.modules.get("numpy"):
        restorers.append(partial(numpy.random.set_state, numpy.random.get_state()))
    return restorers


def seed_generators(seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        torch.cuda.manual_seed_all(seed)
    random.seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed)


def python_generators() -> object:
    """A value that changes when Python or NumPy draws a number."""
    numpy = sys.modules.get("numpy")
    state = numpy.random.get_state() if numpy else None
    return random.getstate(), state and (state[1].tobytes(), state[2])


class Snapshot:
    """Attributes, container contents, gradients and generators. Not the elements of tensors."""

    def __init__(self, root: object) -> None:
        self._restorers = _generator_restorers()
        for _, obj in walk(root):
            self._remember(obj)

    def _remember(self, obj: Any) -> None:
        add = self._restorers.append
        if isinstance(obj, torch.Tensor):
            add(_tensor_restorer(obj))
            return
        if isinstance(obj, torch.Generator):
            add(partial(obj.set_state, obj.get_state()))
        elif isinstance(obj, random.Random):
            add(partial(obj.setstate, obj.getstate()))
        elif hasattr(type(obj), "bit_generator"):  # NumPy's Generator
            add(partial(setattr, obj.bit_generator, "state", obj.bit_generator.state))
        elif isinstance(obj, dict):
            add(partial(_restore_dict, obj, list(dict.items(obj))))
        elif isinstance(obj, (list, set, deque)):
            add(partial(_restore_collection, obj, list(obj)))
        if type(obj).__dictoffset__ and type(obj).__module__ != "collections":
            add(partial(_restore_dict, dict_of(obj), list(dict_of(obj).items())))
        for slot, value in slots_of(obj):
            add(partial(slot.__set__, obj, value))

    def restore(self) -> None:
        for restore in self._restorers:
            restore()

"""Remembers an object graph and the random generators, so that a run can leave no trace."""

import contextlib
import random
import sys
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from torchvet._walk import dict_of, script_attributes_of, slots_of, walk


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


def _restore_slots(obj: object, slots: list[tuple[Any, Any]]) -> None:
    for slot, _ in slots_of(obj):
        slot.__delete__(obj)
    for slot, value in slots:
        slot.__set__(obj, value)


def _leaf_restorer(tensor: torch.Tensor) -> Callable[[], None]:
    data, grad, requires_grad = tensor.data, tensor.grad, tensor.requires_grad
    version, hooks = tensor._version, list((tensor._backward_hooks or {}).items())

    def restore() -> None:
        if not tensor.is_leaf:  # It was updated in place with a graph attached.
            if tensor._base is not None:
                return  # A view cannot be detached, and follows its base.
            tensor.detach_()
        tensor.data = data
        tensor.requires_grad_(requires_grad)
        tensor.grad = grad
        if tensor._backward_hooks:
            _restore_dict(tensor._backward_hooks, hooks)
        # Its elements are put back, so a graph of the user's that has saved it is still good.
        torch._C._autograd._unsafe_set_version_counter((tensor,), (version,))

    return restore


def _numpy_restorers(obj: Any) -> list[Callable[[], object]]:
    numpy = sys.modules.get("numpy")
    if numpy is None:
        return []
    if isinstance(obj, numpy.random.Generator):
        return [partial(setattr, obj.bit_generator, "state", obj.bit_generator.state)]
    if isinstance(obj, numpy.random.RandomState):
        return [partial(obj.set_state, obj.get_state(legacy=False))]
    if type(obj) is numpy.ndarray and obj.flags.writeable:
        return [partial(numpy.copyto, obj, obj.copy())]
    return []


def _generator_restorers() -> list[Callable[[], object]]:
    generators = [torch.default_generator]
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        generators += torch.cuda.default_generators
    restorers: list[Callable[[], object]] = [
        partial(g.set_state, g.get_state()) for g in generators
    ]
    if torch.backends.mps.is_available():
        restorers.append(partial(torch.mps.set_rng_state, torch.mps.get_rng_state()))
    restorers.append(partial(random.setstate, random.getstate()))
    if numpy := sys.modules.get("numpy"):
        restorers.append(partial(numpy.random.set_state, numpy.random.get_state()))
    return restorers


def seed_generators(seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        torch.cuda.manual_seed_all(seed)
    if torch.backends.mps.is_available():
        torch.mps.manual_seed(seed)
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
            if obj.is_leaf and not obj.is_inference():
                add(_leaf_restorer(obj))
            return
        self._restorers += _numpy_restorers(obj)
        if isinstance(obj, torch.Generator):
            add(partial(obj.set_state, obj.get_state()))
        elif isinstance(obj, random.Random) and not isinstance(obj, random.SystemRandom):
            add(partial(obj.setstate, obj.getstate()))
        elif isinstance(obj, dict):
            add(partial(_restore_dict, obj, list(dict.items(obj))))
        elif isinstance(obj, (list, set, deque)):
            add(partial(_restore_collection, obj, list(obj)))
        if type(obj).__dictoffset__ and type(obj).__module__ != "collections":
            add(partial(_restore_dict, dict_of(obj), list(dict_of(obj).items())))
        if hasattr(type(obj), "__slots__"):
            add(partial(_restore_slots, obj, slots_of(obj)))
        for name, value in script_attributes_of(obj):
            add(partial(obj._c.setattr, name, value))

    def restore(self) -> None:
        # One that raises must not keep the others from running.
        with contextlib.ExitStack() as stack:
            for restore in reversed(self._restorers):
                stack.callback(restore)

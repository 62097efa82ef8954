"""The one walk of an object graph, which finds every tensor that something holds."""

import logging
import queue
import threading
import types
import weakref
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

Kind = Literal["parameter", "buffer", "attribute"]

# These hold no state of a model's, or lead away from it to everything else in the process.
_OPAQUE: tuple[Any, ...] = (
    *(type(None), bool, int, float, complex, str, bytes, torch.dtype, torch.device),
    *(type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, types.MethodType),
    *(logging.Logger, DataLoader, Dataset, threading.Thread, threading.Condition, threading.Event),
    *(queue.Queue, *weakref.ProxyTypes),
)
_COLLECTIONS: tuple[Any, ...] = (list, tuple, deque, set, frozenset)
_REGISTRIES = ("_parameters", "_buffers", "_modules")


@dataclass
class Held:
    path: str
    kind: Kind
    tensor: torch.Tensor
    optimized: bool | None = None
    is_weight: bool = True


def items_of(obj: object) -> list[tuple[Any, Any]]:
    """A container's own elements, whatever a subclass has made of iteration."""
    if isinstance(obj, dict):
        return list(dict.items(obj))
    for kind in _COLLECTIONS:
        if isinstance(obj, kind):
            return list(enumerate(kind.__iter__(obj)))
    return []


def dict_of(obj: object) -> dict[str, Any]:
    try:
        attributes = object.__getattribute__(obj, "__dict__")
    except AttributeError:
        return {}
    return attributes if isinstance(attributes, dict) else {}


def slots_of(obj: object) -> list[tuple[types.MemberDescriptorType, Any]]:
    """The slots that are set. Like `__dict__`, they are read without running any property."""
    found = []
    for base in type(obj).__mro__:
        for member in vars(base).values() if vars(base).get("__slots__") else ():
            if isinstance(member, types.MemberDescriptorType):
                try:
                    found.append((member, member.__get__(obj)))
                except AttributeError:
                    continue
    return found


def script_attributes_of(obj: Any) -> list[tuple[str, Any]]:
    """A TorchScript module keeps its state in C++, and hands out copies of its containers."""
    if not isinstance(obj, torch.jit.ScriptModule):
        return []
    iterators = torch._C._jit_debug_module_iterators(obj._c)  # type: ignore[attr-defined]
    return [
        (name, value)
        for name, value in iterators["named_attributes"]
        if not isinstance(value, torch._C.ScriptObject)
    ]


def _children(obj: object) -> list[tuple[Any, Any]]:
    if isinstance(obj, torch.jit.ScriptModule):
        return [*script_attributes_of(obj), *obj.named_children()]
    items = items_of(obj)
    if isinstance(obj, tuple) and hasattr(type(obj), "_fields"):
        items = list(zip(obj._fields, obj, strict=False))  # type: ignore[attr-defined]
    # A key that makes no name, such as a parameter in an optimizer's state, goes by its position.
    items = [(k if isinstance(k, (str, int, tuple)) else i, v) for i, (k, v) in enumerate(items)]
    slots = [(slot.__name__, value) for slot, value in slots_of(obj)]
    return [*items, *dict_of(obj).items(), *slots]


def _is_opaque(obj: object) -> bool:
    """So is a proxy that poses as another class, since `isinstance` cannot be trusted with it."""
    try:
        return issubclass(type(obj), _OPAQUE) or obj.__class__ is not type(obj)
    except Exception:
        return True


def _joined(path: str, name: object) -> str:
    return f"{path}.{name}" if path else str(name)


def walk(root: object, path: str = "", into_modules: bool = True) -> Iterator[tuple[str, Any]]:
    """Each object that `root` holds at any depth, once, under its shortest path."""
    seen = {id(root): root}
    pending = deque([(path, root)])
    while pending:
        path, obj = pending.popleft()
        yield path, obj
        is_module = isinstance(obj, nn.Module)
        if isinstance(obj, torch.Tensor) or (is_module and not into_modules):
            continue
        for name, value in _children(obj):
            if id(value) in seen or _is_opaque(value):
                continue
            seen[id(value)] = value
            if is_module and name in _REGISTRIES:
                pending.appendleft((path, value))
            else:
                pending.append((_joined(path, name), value))


def tensors_in(root: object, path: str = "") -> dict[str, torch.Tensor]:
    """The tensors of an input or output by path. A module in it is no data."""
    found = walk(root, path, into_modules=False)
    return {path: obj for path, obj in found if isinstance(obj, torch.Tensor)}


def _comes_from(tensor: torch.Tensor, parameters: set[int]) -> bool:
    """Whether autograd derived the tensor from those parameters alone."""
    pending, seen = [tensor.grad_fn], set()
    while pending:
        node: Any = pending.pop()
        if node is not None and node not in seen:
            seen.add(node)
            if hasattr(node, "variable") and id(node.variable) not in parameters:
                return False
            pending += [parent for parent, _ in node.next_functions]
    return tensor.grad_fn is not None


def held_by(root: object, path: str = "") -> list[Held]:
    """Parameters and buffers under each of their names, and then every other tensor."""
    held: list[Held] = []
    if isinstance(root, nn.Module):
        for name, parameter in root.named_parameters(path, remove_duplicate=False):
            held.append(Held(name, "parameter", parameter))
        for name, buffer in root.named_buffers(path, remove_duplicate=False):
            held.append(Held(name, "buffer", buffer))
    parameters = {id(one.tensor) for one in held if one.kind == "parameter"}
    registered = {id(one.tensor) for one in held}
    for name, obj in walk(root, path):
        if isinstance(obj, torch.Tensor) and id(obj) not in registered:
            held.append(Held(name, "attribute", obj))
    for one in held:
        one.is_weight = not _comes_from(one.tensor, parameters)
    return held

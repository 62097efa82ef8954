"""One short line for any value in a traceback.

A `repr` can be slow, endless or broken, or spell out a tensor or a password. So only those of known
types are called, and any other object is shown by its type.
"""

import argparse
import dataclasses
import enum
import itertools
import os
import re
from collections import UserDict, deque
from collections.abc import Iterable
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any

import torch
from torch import nn

from torchvet import _native

_MOST_ITEMS = 6
_MOST_DEPTH = 3
_MOST_TEXT = 80
_MOST_LINE = 600
_SHORTEST_SECRET = 8
_HIDDEN = "<hidden>"

_SECRET_WORD = (
    r"passw(or)?d|passphrase|secret|credential|cookie|authorization|(api|access|private)[_-]?key"
    r"|token(?![a-z])|(?<![a-z])(auth|pass)(?![a-z])|[_-](key|pwd)(?![a-z])"
)
_SECRET_NAME = re.compile(_SECRET_WORD, re.IGNORECASE)
_SECRET_IN_TEXT = re.compile(
    rf"://[^/\s]+@|bearer\s|({_SECRET_WORD})\w*[\"']?\s*[=:]", re.IGNORECASE
)
_PLAIN = (type(None), bool, int, float, complex, range, torch.dtype, torch.device, torch.Size)


def _number(value: float, dtype: torch.dtype) -> str:
    return f"{value:.4g}" if dtype.is_floating_point or dtype.is_complex else f"{value:.0f}"


def _stored_values(tensor: torch.Tensor) -> torch.Tensor:
    if local := getattr(tensor, "to_local", None):  # Other ranks may be gone, so only this shard.
        tensor = local()
    if tensor.is_sparse:
        return tensor.coalesce().values()
    if tensor.is_mkldnn:
        return tensor.to_dense()
    return tensor.values() if tensor.is_nested or tensor.layout != torch.strided else tensor


def _contents(tensor: torch.Tensor) -> list[str]:
    values = _stored_values(torch.func.debug_unwrap(tensor).detach())
    if values.is_meta or values.numel() == 0:
        return []
    if (extremes := _native.extremes(values)) is None:
        return ["values unreadable"]
    low, high, has_nan = extremes
    parts = []
    if low <= high:
        ends = _number(low, values.dtype), _number(high, values.dtype)
        parts.append(
            f"= {ends[0]}" if tensor.numel() == 1 and low == high else "in [{}, {}]".format(*ends)
        )
    if has_nan:
        parts.append(f"{int(values.isnan().count_nonzero())} NaN")
    if low == -torch.inf or high == torch.inf:
        parts.append(f"{int(values.isinf().count_nonzero())} inf")
    return parts


def _tensor(tensor: torch.Tensor) -> str:
    shape = "nested" if tensor.is_nested else ", ".join(map(str, tensor.shape))
    parts = [f"{type(tensor).__name__} {tensor.dtype}[{shape}] on {tensor.device}"]
    if tensor.layout != torch.strided:
        parts.append(str(tensor.layout))
    try:
        parts += _contents(tensor)
    except Exception:  # After a device-side assert, for one, the shape is still worth having.
        parts.append("values unreadable")
    if tensor.requires_grad:
        parts.append("requires grad")
    return f"<{', '.join(parts)}>".replace("torch.", "")


def _fields(value: Any) -> list[tuple[str, object]] | None:
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return list(zip(value._fields, value, strict=True))
    if dataclasses.is_dataclass(type(value)) and not isinstance(value, dict):
        shown = [field.name for field in dataclasses.fields(value) if field.repr]
        return [(name, getattr(value, name)) for name in shown]
    if isinstance(value, (argparse.Namespace, SimpleNamespace)):
        return list(vars(value).items())
    return None


def _joined(items: Iterable[str], count: int) -> str:
    shown = list(itertools.islice(items, _MOST_ITEMS))
    return ", ".join(shown + [f"... {count} in all"] * (count > len(shown)))


class Briefs:
    """Describes the variables of one traceback, and reads each tensor once."""

    def __init__(self, variables: Iterable[tuple[str, object]]) -> None:
        self._tensors: dict[int, tuple[torch.Tensor, str]] = {}
        # A secret stays one when it is passed on under another name.
        self._secrets = {
            value[:_MOST_TEXT]
            for name, value in itertools.chain(os.environ.items(), variables)
            if type(value) is str and len(value) >= _SHORTEST_SECRET and _SECRET_NAME.search(name)
        }

    def of_variable(self, name: str, value: object) -> str:
        text = self._of(value, name, _MOST_DEPTH)
        text = text if len(text) <= _MOST_LINE else f"{text[:_MOST_LINE]}..."
        return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)

    def _of(self, value: object, path: str, depth: int) -> str:
        """`path` names the variable, and the fields and keys that lead to the value."""
        try:
            return self._by_type(value, path, depth) or f"<{type(value).__name__}>"
        except Exception:  # Half-built objects are common in a traceback.
            return f"<{type(value).__name__}>"

    def _by_type(self, value: Any, path: str, depth: int) -> str | None:
        kind = type(value)
        if isinstance(value, torch.Tensor):
            if id(value) not in self._tensors:
                self._tensors[id(value)] = value, _tensor(value)
            return self._tensors[id(value)][1]
        if kind in _PLAIN:
            return repr(value)
        if isinstance(value, enum.Enum):
            return f"{kind.__name__}.{value.name}"
        if isinstance(value, (str, bytes)):
            return _HIDDEN if _SECRET_NAME.search(path) else self._text(value)
        if isinstance(value, PurePath):
            return f"{kind.__name__}({self._text(str(value))})"
        if isinstance(value, nn.Module):
            is_stock = kind.__module__.startswith("torch.nn.")
            return (
                f"<{kind.__name__} {value.extra_repr()}>".replace(" >", ">") if is_stock else None
            )
        if kind.__module__ == "numpy":
            if value.shape == () and value.dtype.kind in "biufc":
                return str(value)
            return f"<{kind.__name__} {value.dtype}{list(value.shape)}>"
        return self._container(value, path, depth - 1) if depth > 0 else None

    def _text(self, text: str | bytes) -> str:
        start = text[: _MOST_LINE + _MOST_TEXT]
        searched = start if isinstance(start, str) else start.decode("latin-1")
        if _SECRET_IN_TEXT.search(searched) or any(s in searched for s in self._secrets):
            return _HIDDEN
        rest = f"... {len(text)} in all" if len(text) > _MOST_TEXT else ""
        return f"{start[:_MOST_TEXT]!r}{rest}"

    def _container(self, value: Any, path: str, depth: int) -> str | None:
        kind = type(value)
        if (fields := _fields(value)) is not None:
            items = (f"{name}={self._of(item, f'{path} {name}', depth)}" for name, item in fields)
            return f"{kind.__name__}({_joined(items, len(fields))})"
        if isinstance(value, UserDict):  # What Hugging Face's tokenizers return.
            value = value.data
        if isinstance(value, dict):
            items = (
                f"{self._of(key, '', 0)}: "
                + self._of(item, f"{path} {key}" if isinstance(key, str) else path, depth)
                for key, item in value.items()
            )
            text = f"{{{_joined(items, len(value))}}}"
            return text if kind is dict else f"{kind.__name__}({text})"
        if not isinstance(value, (list, tuple, set, frozenset, deque)):
            return None
        # In a command line or a pair, one string names the next.
        names = itertools.chain([""], (item if isinstance(item, str) else "" for item in value))
        items = (
            self._of(item, f"{path} {name[:_MOST_TEXT]}", depth)
            for name, item in zip(names, value, strict=False)
        )
        text = _joined(items, len(value))
        if kind is tuple:
            return f"({text},)" if len(value) == 1 else f"({text})"
        return f"[{text}]" if kind is list else f"{kind.__name__}([{text}])"

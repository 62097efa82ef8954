"""Asks the built `analyse_ir` what the analysis says of textual IR."""

import json
import math
import subprocess
from typing import NamedTuple

import numpy as np
import torch
from harness import BIN

PROGRAM = BIN / "analyse_ir"
ZERO, NAN, MINUS_INF, PLUS_INF = 1, 2, 4, 8


class Range(NamedTuple):
    """As in ir/range.h. The fields are numbers, or arrays with one range for each element."""

    negative_low: float = 1
    negative_high: float = -1
    positive_low: float = 1
    positive_high: float = -1
    flags: int = 0

    @classmethod
    def of(cls, x):
        """The smallest range that holds the array."""
        negative, positive = x[(x < 0) & (x > -math.inf)], x[(x > 0) & (x < math.inf)]
        ends = [(p.min(), p.max()) if p.size else (1, -1) for p in (negative, positive)]
        return cls(*ends[0], *ends[1], int(np.bitwise_or.reduce(flags_of(x), axis=None)))

    def holds(self, x):
        return (
            (self.negative_low <= x) & (x <= self.negative_high)
            | (self.positive_low <= x) & (x <= self.positive_high)
            | (flags_of(x) & np.asarray(self.flags).astype(int) != 0)
        )

    def magnitude(self):
        return np.maximum(-self.negative_low, self.positive_high)

    def __str__(self):
        ends = (self[0:2], self[2:4])
        parts = [f"[{float(low)!r}, {float(high)!r}]" for low, high in ends if low <= high]
        names = {ZERO: "0", NAN: "nan", MINUS_INF: "-inf", PLUS_INF: "inf"}
        parts += [name for flag, name in names.items() if int(self.flags) & flag]
        return " | ".join(parts) or "nothing"


def flags_of(x):
    return (
        (x == 0) * ZERO + (x != x) * NAN + (x == -math.inf) * MINUS_INF + (x == math.inf) * PLUS_INF
    )


def elements(value):
    """A tensor, number or container as an array of doubles. Complex numbers give their parts."""
    if isinstance(value, torch.Tensor):
        value = value.detach()
        parts = torch.view_as_real(value.resolve_conj()) if value.is_complex() else value
        return parts.double().numpy(force=True)
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return np.concatenate([np.zeros(0), *(elements(one).ravel() for one in value)])
    return np.array([value] if isinstance(value, int | float) else [], dtype=float)


def type_text(value):
    if isinstance(value, torch.Tensor):
        return f"{literal_text(value.dtype)}{list(value.shape)}"
    if isinstance(value, list | tuple | dict):
        return "container"
    scalars = {bool: "scalar bool", int: "scalar int64", float: "scalar float64"}
    return scalars.get(type(value), "other")


def literal_text(value):
    if isinstance(value, torch.dtype):
        return str(value).removeprefix("torch.")
    if isinstance(value, complex):
        return f"complex({value.real!r}, {value.imag!r})"
    if isinstance(value, torch.device):
        return f'device("{value}")'
    if isinstance(value, str):
        return json.dumps(value)
    return repr(value).lower() if isinstance(value, int | float) else "none"


def broken_row(rows, x):
    """A fact about each slice that the array contradicts, if there is one."""
    for row in rows if x.size else []:
        axes = tuple(x.ndim - 1 - bit for bit in range(x.ndim) if row["dims"] >> bit & 1)
        some = Range(*row["some"])
        # A NaN stands for no number, so facts are about the slices that have none.
        spoilt = np.isnan(x).any(axis=axes)
        if not (some.holds(x).any(axis=axes) | spoilt).all():
            return f"a slice along {axes} has nothing in {some}"
        if row["total"] is not None and (np.abs(x).sum(axis=axes) > row["total"]).any():
            return f"a slice along {axes} adds up to more than {row['total']}"
    return None


class Analyser:
    def __enter__(self):
        self.process = subprocess.Popen([PROGRAM], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        table = self.ask("table")
        self.operators = table["operators"]
        self.elementwise = table["elementwise"]
        self.names = list(self.elementwise)
        return self

    def __exit__(self, *error):
        self.process.communicate()

    def _send(self, request, data=b""):
        self.process.stdin.write(json.dumps(request).encode() + b"\n" + data)
        self.process.stdin.flush()

    def ask(self, question, **details):
        self._send({"ask": question, **details})
        return json.loads(self.process.stdout.readline())

    def each(self, graph, gradients, lows, highs):
        """For each interval: the result, what hazards yield, and where the gradient fails."""
        request = {"ask": "each", "graph": graph, "gradients": gradients, "count": len(lows)}
        self._send(request, np.stack([lows, highs], axis=1).tobytes())
        answers = np.frombuffer(self.process.stdout.read(len(lows) * 3 * 5 * 8))
        return answers.reshape(-1, 3, 5).transpose(1, 2, 0)

    def name_of(self, op):
        """The table's name for an overload such as "aten.add_.Tensor", or None."""
        space, name, overload = op.split(".")
        if not name.endswith("__"):
            name = name.removesuffix("_")
        choices = (f"{space}.{name}.{overload}", f"{space}.{name}")
        return next((choice for choice in choices if choice in self.elementwise), None)

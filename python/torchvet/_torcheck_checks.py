"""What `torchvet.torcheck` checks after a step and after a forward call, and in which words."""

import functools
import math
import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.utils import _pytree

from torchvet import _native

Range = Sequence[Any]

_FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)


def _unwrapped(tensor: torch.Tensor) -> torch.Tensor | None:
    """The numbers of a tensor that has none in memory of its own, if it has any."""
    tensor = torch.func.debug_unwrap(tensor.detach())
    if gather := getattr(tensor, "full_tensor", None):
        tensor = gather()  # So that all ranks come to one verdict.
    if tensor.is_meta or isinstance(tensor, FakeTensor):
        return None
    if type(tensor) is not torch.Tensor:
        tensor = torch.empty(tensor.shape, dtype=tensor.dtype, device=tensor.device).copy_(tensor)
    return tensor


def _complaint(label: str, fault: str, nan: bool, inf: bool, shown: object | None) -> str:
    faults = fault, "contains NaN." * nan, "contains inf." * inf
    text = " ".join(f"{label} {fault}" for fault in faults if fault)
    return text if shown is None else f"{text}\nThe tensor is:\n{shown}\n"


@dataclass
class _Checked:
    tensor: torch.Tensor
    name: str
    owner: str | None
    must_change: bool = False

    @property
    def label(self) -> str:
        return f"{self.name}" if self.owner is None else f"Module {self.owner}'s {self.name}"

    def rename(self, name: str, owner: str | None) -> None:
        names = name, self.owner if owner is None else owner
        if names != (self.name, self.owner):
            before = self.label
            self.name, self.owner = names
            warnings.warn(f"{before} is renamed as {self.label}", stacklevel=1)


class OptimizerChecks:
    """The checks on one optimizer's tensors."""

    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        self._optimized = {p for group in optimizer.param_groups for p in group["params"]}
        self._indices: dict[torch.Tensor, int] = {}
        self._checked: list[_Checked] = []
        self.demands = _native.TensorDemands(_unwrapped)

    def __contains__(self, tensor: object) -> bool:
        return tensor in self._optimized

    def add(
        self,
        tensor: torch.Tensor,
        name: str,
        owner: str | None,
        must_change: bool | None,
        nan: bool,
        inf: bool,
    ) -> None:
        index = self._indices.setdefault(tensor, len(self._checked))
        if index == len(self._checked):
            self._checked.append(_Checked(tensor, name, owner))
        if must_change is not None:
            must_change = self._checked[index].must_change = bool(must_change)
        self.demands.add(index, tensor, must_change, bool(nan), bool(inf))
        self._checked[index].rename(name, owner)

    def error(self, breaches: list[tuple[int, bool, bool, bool]], verbose: bool) -> RuntimeError:
        lines = ["The following errors are detected while training:"]
        for index, defied, nan, inf in breaches:
            one = self._checked[index]
            fault = ("should change." if one.must_change else "should not change.") * defied
            lines.append(_complaint(one.label, fault, nan, inf, one.tensor if verbose else None))
        return RuntimeError("\n".join(lines))


@functools.lru_cache(maxsize=256)
def _rounded(bound: float, dtype: torch.dtype) -> float:
    """A comparison happens in the tensor's dtype, where 0.1 is not quite 0.1."""
    return torch.tensor(bound, dtype=torch.float64, device="cpu").to(dtype).item()


def _reaches_past(
    tensor: torch.Tensor, low: Any, high: Any, extremes: tuple[float, float, bool]
) -> bool:
    least, greatest, has_nan = extremes
    for bound, is_low in ((low, True), (high, False)):
        if bound is None:
            continue
        if type(bound) not in (int, float) or tensor.dtype not in _FLOATS or bound != bound:
            # Bounds for each channel, and the promotion of integers, are left to torch.
            if not (tensor >= bound if is_low else tensor <= bound).all():
                return True
        else:
            bound = _rounded(bound, tensor.dtype)
            if has_nan or (least < bound if is_low else greatest > bound):
                return True
    return False


class OutputChecks:
    """The checks on what one module returns."""

    def __init__(self, name: str | None) -> None:
        self._name = name
        self._range: Range | None = None
        self._negated = self._forbids_nan = self._forbids_inf = False
        # A float tensor between these ends passes every check, and needs no closer look.
        self.safe_ends: tuple[float, float] | None = None

    @property
    def _label(self) -> str:
        return "Module's output" if self._name is None else f"Module {self._name}'s output"

    def add(
        self, name: str | None, ends: Range | None, negated: bool, nan: bool, inf: bool
    ) -> None:
        if ends is not None:
            self._range, self._negated = tuple(ends) if type(ends) is list else ends, bool(negated)
        self._forbids_nan |= bool(nan)
        self._forbids_inf |= bool(inf)
        self.safe_ends = self._find_safe_ends()
        if name is not None and name != self._name:
            before, self._name = self._label, name
            warnings.warn(f"{before} is renamed as {self._label}.", stacklevel=1)

    def _find_safe_ends(self) -> tuple[float, float] | None:
        ends = (None, None) if self._range is None else self._range
        if self._negated or type(ends) is not tuple or len(ends) != 2:
            return None
        if not all(end is None or type(end) in (int, float) for end in ends):
            return None
        (low, high), most = ends, sys.float_info.max
        return -most if low is None else max(low, -most), most if high is None else min(high, most)

    def _range_fault(self, outside: bool) -> str:
        if self._range is None or outside is self._negated:
            return ""
        low, high = self._range
        wanted = (
            f"< {high}" if low is None else f"> {low}" if high is None else f"> {low} and < {high}"
        )
        return (
            f"should all {wanted}. Some are out of range" if outside else f"shouldn't all {wanted}"
        )

    def run(self, output: object, verbose: bool) -> None:
        if self._range is None and not self._forbids_nan and not self._forbids_inf:
            return
        leaves = [output] if isinstance(output, torch.Tensor) else _pytree.tree_leaves(output)
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        if not tensors:
            raise TypeError(f"{self._label} is a {type(output).__name__} with no tensor to check")
        low, high = (None, None) if self._range is None else self._range
        nan = inf = outside = False
        for tensor in tensors:
            if (extremes := _native.extremes(tensor)) is None:
                numbers = _unwrapped(tensor)
                if numbers is None or (extremes := _native.extremes(numbers)) is None:
                    return
                tensor = numbers
            nan |= self._forbids_nan and extremes[2]
            inf |= self._forbids_inf and (extremes[0] == -math.inf or extremes[1] == math.inf)
            outside |= _reaches_past(tensor, low, high, extremes)
        if (fault := self._range_fault(outside)) or nan or inf:
            raise RuntimeError(
                _complaint(self._label, fault, nan, inf, output if verbose else None)
            )

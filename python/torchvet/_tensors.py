"""`torchvet.tensors`: every tensor that a model holds."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import nn

from torchvet import _native
from torchvet._walk import Held, Kind, held_by


@dataclass(frozen=True)
class TensorInfo:
    path: str
    kind: Kind
    shape: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device
    requires_grad: bool
    layout: torch.layout
    strides: tuple[int, ...] | None
    storage_offset: int | None
    problems: tuple[str, ...]


class Tensors(list[TensorInfo]):
    """Those with problems come first. Printing it gives a table with a summary."""

    def __init__(self, infos: Iterable[TensorInfo], table: str, spanning: list[str]) -> None:
        super().__init__(sorted(infos, key=lambda info: not info.problems))
        self._table = table
        self.modules_spanning_devices = spanning

    def __repr__(self) -> str:
        return self._table.rstrip("\n")


def _describe(held: Held, problems: list[str]) -> TensorInfo:
    tensor = held.tensor
    strided = tensor.layout == torch.strided and not tensor.is_nested
    return TensorInfo(
        path=held.path,
        kind=held.kind,
        shape=() if tensor.is_nested else tuple(tensor.shape),
        dtype=tensor.dtype,
        device=tensor.device,
        requires_grad=tensor.requires_grad,
        layout=tensor.layout,
        strides=tensor.stride() if strided else None,
        storage_offset=int(tensor.storage_offset()) if strided else None,
        problems=tuple(problems),
    )


def tensors(model: object) -> Tensors:
    """Lists the tensors in an object and its containers at any depth, registered or not."""
    held = [one for one in held_by(model) if not nn.parameter.is_lazy(one.tensor)]
    table, problems, spanning = _native.survey(held)
    infos = (_describe(one, problems.get(one.path, [])) for one in held)
    return Tensors(infos, table, spanning)

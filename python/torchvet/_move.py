"""Moves every tensor that an object holds, registered or not."""

from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import nn

from torchvet._devices import DeviceLike, parse_device
from torchvet._native import InputError
from torchvet._walk import dict_of, items_of, slots_of, walk

T = TypeVar("T")
Convert = Callable[[torch.Tensor], torch.Tensor]

_TRACKERS = ("device", "_device", "dtype", "_dtype")
_RESETS = ("reset_cache", "reset_forward_cache")


def _view_of(tensor: torch.Tensor, whole: torch.Tensor) -> torch.Tensor:
    return whole.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


class _Mover:
    """Converts each tensor once, so that what was one object or one memory still is."""

    def __init__(self, root: object, convert: Convert) -> None:
        self.objects = [obj for _, obj in walk(root)]
        self._convert = convert
        self._replacements: dict[int, Any] = {}
        self._memories: dict[tuple[int, torch.dtype], list[torch.Tensor]] = {}
        self._converted_memories: dict[tuple[int, torch.dtype], torch.Tensor] = {}
        for obj in self.objects:
            if isinstance(obj, torch.Tensor) and (key := self._memory_of(obj)):
                self._memories.setdefault(key, []).append(obj)
        self._shared = {
            id(t): key for key, group in self._memories.items() if len(group) > 1 for t in group
        }

    @staticmethod
    def _memory_of(tensor: torch.Tensor) -> tuple[int, torch.dtype] | None:
        plain = type(tensor) in (torch.Tensor, nn.Parameter) and tensor.layout == torch.strided
        return (
            (tensor.untyped_storage()._cdata, tensor.dtype)
            if plain and not tensor.is_nested
            else None
        )

    def _converted(self, tensor: torch.Tensor) -> torch.Tensor:
        key = self._shared.get(id(tensor))
        if key is None:
            return self._convert(tensor)
        if key not in self._converted_memories:
            count = tensor.untyped_storage().nbytes() // tensor.element_size()
            self._converted_memories[key] = self._convert(
                tensor.detach().as_strided((count,), (1,), 0)
            )
        whole = self._converted_memories[key]
        return (
            tensor
            if (whole.device, whole.dtype) == (tensor.device, tensor.dtype)
            else _view_of(tensor, whole)
        )

    def _moved_tensor(self, tensor: torch.Tensor) -> torch.Tensor:
        if not tensor.is_leaf:
            return self._convert(tensor)
        with torch.no_grad():
            moved = self._converted(tensor)
            grad = None if tensor.grad is None or moved is tensor else self._convert(tensor.grad)
        if moved is tensor or not (tensor.requires_grad or isinstance(tensor, nn.Parameter)):
            return moved
        # An optimizer holds the object, so it stays the same one where PyTorch allows that.
        if torch._has_compatible_shallow_copy_type(tensor, moved):
            tensor.data, moved = moved, tensor
        elif isinstance(tensor, nn.Parameter):
            moved = nn.Parameter(moved, tensor.requires_grad)
        moved.requires_grad_(tensor.requires_grad).grad = grad
        return moved

    def moved(self, obj: Any) -> Any:
        """A tensor or a tuple is replaced; anything else is changed in place by `update`."""
        if id(obj) not in self._replacements and isinstance(obj, torch.Tensor):
            new = self._moved_tensor(obj)
            self._replacements |= {id(obj): new, id(new): new}
        elif id(obj) not in self._replacements and isinstance(obj, tuple):
            elements = [self.moved(element) for element in obj]
            if all(new is old for new, old in zip(elements, obj, strict=True)):
                return obj
            self._replacements[id(obj)] = getattr(obj, "_make", type(obj))(elements)
        return self._replacements.get(id(obj), obj)

    def update(self, holder: Any) -> None:
        attributes = dict_of(holder)
        for name, value in list(attributes.items()):
            attributes[name] = self.moved(value)
        for slot, value in slots_of(holder):
            slot.__set__(holder, self.moved(value))
        for key, value in items_of(holder) if isinstance(holder, (dict, list, deque)) else ():
            if (new := self.moved(value)) is not value:
                holder[key] = new


def _update_trackers(obj: object, device: torch.device | None, dtype: torch.dtype | None) -> None:
    def following(value: object) -> object:
        if isinstance(value, torch.dtype):
            return dtype if dtype is not None and value.is_floating_point else value
        if isinstance(value, (torch.device, str)) and device is not None:
            return str(device) if isinstance(value, str) else device
        return value

    attributes = dict_of(obj)
    for name in _TRACKERS:
        is_device = name.endswith("device")
        if name in attributes and (is_device or not isinstance(attributes[name], str)):
            attributes[name] = following(attributes[name])
    for slot, value in slots_of(obj):
        if slot.__name__ in _TRACKERS and (
            slot.__name__.endswith("device") or not isinstance(value, str)
        ):
            slot.__set__(obj, following(value))


def _convert_all(
    root: T, convert: Convert, device: torch.device | None, dtype: torch.dtype | None
) -> T:
    mover = _Mover(root, convert)
    holders = [obj for obj in mover.objects if not isinstance(obj, torch.Tensor)]
    for holder in holders:
        mover.update(holder)
        _update_trackers(holder, device, dtype)
    for holder in holders:
        if isinstance(holder, nn.RNNBase):
            holder._init_flat_weights()  # type: ignore[no-untyped-call]
        for name in _RESETS:
            if callable(getattr(type(holder), name, None)):
                getattr(holder, name)()
    moved: T = mover.moved(root)
    return moved


def move(obj: T, device: DeviceLike | None = None, dtype: torch.dtype | None = None) -> T:
    """Moves all tensors in `obj` to a device, and converts the floating ones to a dtype.

    Objects, lists and dicts change in place. Use the result for a tensor or a tuple.
    """
    if dtype is not None and not (isinstance(dtype, torch.dtype) and dtype.is_floating_point):
        raise InputError(f"{dtype} is no floating dtype; use one such as torch.float16")
    target = None if device is None else parse_device(device)

    def convert(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.to(target, dtype if tensor.is_floating_point() else None)

    # The index of a bare "cuda" is only settled by a tensor.
    settled = None if target is None else torch.empty(0).to(target).device
    return _convert_all(obj, convert, settled, dtype)


Self = TypeVar("Self", bound="DeviceMixin")


class DeviceMixin:
    """Makes `.to()` and its shorthands move every tensor. List it before `nn.Module`."""

    __slots__ = ()

    def to(self: Self, *args: Any, **kwargs: Any) -> Self:
        if args and isinstance(args[0], str):
            args = (parse_device(args[0]), *args[1:])
        if isinstance(kwargs.get("device"), str):
            kwargs["device"] = parse_device(kwargs["device"])
        if isinstance(self, nn.Module):
            nn.Module.to(self, *args, **kwargs)
            return self
        device, dtype, _, _ = torch._C._nn._parse_to(*args, **kwargs)
        return move(self, device, dtype)

    def cuda(self: Self, device: DeviceLike | None = None) -> Self:
        return self.to(
            torch.device("cuda", device) if isinstance(device, int) else device or "cuda"
        )

    def cpu(self: Self) -> Self:
        return self.to("cpu")

    def half(self: Self) -> Self:
        return self.to(torch.float16)

    def float(self: Self) -> Self:
        return self.to(torch.float32)

    def double(self: Self) -> Self:
        return self.to(torch.float64)

    def _apply(self: Self, fn: Convert, recurse: bool = True) -> Self:
        """Every move of a module comes here, also that of a parent without this mixin."""
        if not recurse:
            nn.Module._apply(self, fn, recurse)  # type: ignore[arg-type, no-untyped-call]
            return self
        # What `fn` does shows on samples: one dtype or device for both means that it sets it.
        single, double = (
            fn(torch.empty(0, dtype=dtype)) for dtype in (torch.float32, torch.float64)
        )
        dtype = single.dtype if single.dtype == double.dtype else None
        try:
            keeps_device = fn(torch.empty(0, device="meta")).is_meta and not single.is_meta
        except (NotImplementedError, RuntimeError):  # There is no data to copy to another device.
            keeps_device = False
        return _convert_all(self, fn, None if keeps_device else single.device, dtype)

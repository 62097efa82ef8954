"""Moves every tensor that an object holds, registered or not."""

import contextlib
import inspect
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import nn
from torch.nn.utils.rnn import PackedSequence

from torchvet._devices import DeviceLike, parse_device
from torchvet._native import InputError
from torchvet._walk import dict_of, items_of, script_attributes_of, slots_of, tensors_in, walk

T = TypeVar("T")
Convert = Callable[[torch.Tensor], torch.Tensor]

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
            base = tensor._base
            if base is None or self._shared.get(id(base), 0) != self._shared.get(id(tensor)):
                return self._convert(tensor)
            return _view_of(tensor, self.moved(base))  # It keeps its way back to a parameter.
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
        moved.requires_grad, moved.grad = tensor.requires_grad, grad
        return moved

    def moved(self, obj: Any) -> Any:
        """A tensor or a tuple is replaced; anything else is changed in place by `update`."""
        if id(obj) in self._replacements:
            return self._replacements[id(obj)]
        # `isinstance` would ask a proxy for its class, which can raise.
        if issubclass(type(obj), torch.Tensor):
            new = self._moved_tensor(obj)
            self._replacements |= {id(obj): new, id(new): new}
        elif issubclass(type(obj), (tuple, frozenset)):
            stays = obj.batch_sizes if isinstance(obj, PackedSequence) else None
            elements = [one if one is stays else self.moved(one) for one in obj]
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
        if isinstance(holder, set):
            elements = [self.moved(element) for element in holder]
            holder.clear()
            holder.update(elements)
        for name, value in script_attributes_of(holder):
            if tensors_in(value):
                self.objects.append(value)  # Keeps its id taken.
                self.update(value)
                holder._c.setattr(name, self.moved(value))


def _tracked(name: str, value: Any, device: torch.device | None, dtype: torch.dtype | None) -> Any:
    """What an attribute becomes if it says where the tensors are, or what they are."""
    if name in ("dtype", "_dtype") and isinstance(value, torch.dtype):
        return dtype if dtype is not None and value.is_floating_point else value
    if name in ("device", "_device") and device is not None:
        if isinstance(value, torch.device):
            return device
        if isinstance(value, str):
            with contextlib.suppress(InputError):
                parse_device(value)
                return str(device)
    return value


def _update_trackers(obj: object, device: torch.device | None, dtype: torch.dtype | None) -> None:
    attributes = dict_of(obj)
    attributes |= {name: _tracked(name, v, device, dtype) for name, v in attributes.items()}
    for slot, value in slots_of(obj):
        slot.__set__(obj, _tracked(slot.__name__, value, device, dtype))


def _call_if_present(obj: object, name: str) -> None:
    """A method of that name which needs arguments is meant for something else."""
    if inspect.getattr_static(obj, name, None) is None:
        return
    try:
        method = getattr(obj, name)
        inspect.signature(method).bind()
    except (TypeError, ValueError):
        return
    method()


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
            holder._init_flat_weights()
        for name in _RESETS:
            _call_if_present(holder, name)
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
    try:
        settled = None if target is None else torch.empty(0).to(target).device
    except (AssertionError, ImportError, RuntimeError) as error:
        raise InputError(f"{target} is not available; see torchvet.devices()") from error
    return _convert_all(obj, convert, settled, dtype)


Self = TypeVar("Self", bound="DeviceMixin")


class DeviceMixin:
    """Makes `.to()` and its shorthands move every tensor."""

    __slots__ = ()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls._apply is nn.Module._apply:
            # The mixin is listed after nn.Module, whose methods would hide it.
            cls._apply = DeviceMixin._apply  # type: ignore[method-assign]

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
        half, single = (fn(torch.empty(0, dtype=one)) for one in (torch.float16, torch.float32))
        dtype = single.dtype if single.dtype == half.dtype else None
        try:
            keeps_device = fn(torch.empty(0, device="meta")).is_meta and not single.is_meta
        except RuntimeError:  # There is no data to copy to another device.
            keeps_device = False
        device = None if keeps_device else single.device

        def convert(tensor: torch.Tensor) -> torch.Tensor:
            # `Module.to(float16)` would drop an imaginary part.
            is_spared = dtype is not None and dtype.is_floating_point and tensor.is_complex()
            return tensor.to(device) if is_spared else fn(tensor)

        return _convert_all(self, convert, device, dtype)

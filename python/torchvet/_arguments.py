"""Matches an example to `forward`'s parameters."""

import copy
import dataclasses
import inspect
import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn
from torch.nn.parallel import DataParallel, DistributedDataParallel
from torch.nn.utils.rnn import PackedSequence

from torchvet._native import InputError
from torchvet._walk import tensors_in, walk

Parameter = inspect.Parameter


def unwrapped(model: nn.Module) -> nn.Module:
    """The model inside DDP or torch.compile. A check has no use for collectives or a compiler."""
    while True:
        if isinstance(model, (DataParallel, DistributedDataParallel)):
            model = model.module
        elif "_orig_mod" in model._modules:
            model = model.get_submodule("_orig_mod")
        else:
            return model


def bypass_parallel_wrappers(model: nn.Module) -> None:
    """As `unwrapped`, for parts of the model. This sets attributes, which a snapshot takes back."""
    for module in model.modules():
        if isinstance(module, (DataParallel, DistributedDataParallel)):
            vars(module)["forward"] = module.module.__call__


def _parameters_of(model: nn.Module) -> list[Parameter]:
    if isinstance(model, torch.jit.ScriptModule):
        schema = model.forward.schema  # type: ignore[attr-defined]
        return [Parameter(a.name, Parameter.POSITIONAL_OR_KEYWORD) for a in schema.arguments[1:]]
    return list(inspect.signature(model.forward).parameters.values())


def _positional(example: object, parameters: list[Parameter], required: int) -> list[object]:
    """A plain tuple holds the arguments. A list or a named tuple may also be the only one."""
    if not isinstance(example, (tuple, list)):
        return [example]
    if type(example) is tuple or required > 1 or not parameters:
        return list(example)
    wants_list = re.search(r"\b(list|List|Sequence|Iterable)\b", str(parameters[0].annotation))
    kinds = [parameter.kind for parameter in parameters]
    room = sum(kind <= Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)
    is_too_long = len(example) > room and Parameter.VAR_POSITIONAL not in kinds
    is_one = wants_list or is_too_long or (isinstance(example, tuple) and required == 1)
    return [example] if is_one else list(example)


def bind(model: nn.Module, example: object) -> tuple[dict[str, Any], dict[str, Any]]:
    """The positional and the keyword arguments, each by its name."""
    parameters = _parameters_of(model)
    kinds = {parameter.kind for parameter in parameters}
    names = [p.name for p in parameters if p.kind <= Parameter.POSITIONAL_OR_KEYWORD]
    required = {p.name for p in parameters if p.name in names and p.default is Parameter.empty}
    if isinstance(example, Mapping) and all(isinstance(key, str) for key in example):
        known = Parameter.VAR_KEYWORD in kinds or set(example) <= {p.name for p in parameters}
        if known and required <= set(example):
            return {}, dict(example)
    values = _positional(example, parameters, len(required))
    if len(values) > len(names) and Parameter.VAR_POSITIONAL not in kinds:
        takes = ", ".join(names) or "none"
        raise InputError(
            f"the example has {len(values)} values, but forward takes {takes}; "
            "give labels for the loss as target=, or wrap a tuple that is one argument in another"
        )
    names += [f"args.{i}" for i in range(len(values) - len(names))]
    return dict(zip(names, values, strict=False)), {}


def inputs_in(value: object, name: str) -> dict[str, torch.Tensor]:
    """The tensors of an argument that are data, which a packed sequence's bookkeeping is not."""
    objects = (obj for _, obj in walk(value, into_modules=False))
    sizes = {id(obj.batch_sizes) for obj in objects if isinstance(obj, PackedSequence)}
    return {path: t for path, t in tensors_in(value, name).items() if id(t) not in sizes}


def copy_with(arguments: Any, tensors: dict[int, torch.Tensor]) -> Any:
    """A copy for a run to change, with other tensors by id. It shares what cannot be copied."""
    memo: dict[int, Any] = dict(tensors)
    objects = [obj for _, obj in walk(arguments, into_modules=False)]
    memo |= {id(obj): obj for obj in objects if isinstance(obj, nn.Module)}
    for obj in reversed(objects):
        try:
            copy.deepcopy(obj, memo)
        except Exception:  # A lock, an open file or the like.
            memo[id(obj)] = obj
    return copy.deepcopy(arguments, memo)


def plain(value: object) -> Any:
    """The same nesting in tuples, lists and dicts alone, as a witness stores it."""
    if dataclasses.is_dataclass(value) and not isinstance(value, (type, Mapping)):
        return {
            field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)
        }
    if isinstance(value, Mapping):
        return {key: plain(one) for key, one in value.items() if isinstance(key, (str, int))}
    if isinstance(value, (tuple, list)):
        return (list if isinstance(value, list) else tuple)(map(plain, value))
    return value

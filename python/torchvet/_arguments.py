"""Matches an example to `forward`'s parameters."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn
from torch.nn.parallel import DataParallel, DistributedDataParallel

from torchvet._native import InputError

Parameter = inspect.Parameter


def unwrapped(model: nn.Module) -> nn.Module:
    """The model inside DDP or torch.compile, whose collectives and compiler a check has no use for."""
    while True:
        if isinstance(model, (DataParallel, DistributedDataParallel)):
            model = model.module
        elif "_orig_mod" in model._modules:
            model = model.get_submodule("_orig_mod")
        else:
            return model


def _parameters_of(model: nn.Module) -> list[Parameter]:
    if isinstance(model, torch.jit.ScriptModule):
        schema = model.forward.schema  # type: ignore[attr-defined]
        return [Parameter(a.name, Parameter.POSITIONAL_OR_KEYWORD) for a in schema.arguments[1:]]
    return list(inspect.signature(model.forward).parameters.values())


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
    values = list(example) if isinstance(example, (tuple, list)) else [example]
    if len(values) > len(names) and Parameter.VAR_POSITIONAL not in kinds:
        if len(required) != 1:
            raise InputError(
                f"the example has {len(values)} values, but forward takes {', '.join(names) or 'none'}"
            )
        if isinstance(example, list) or hasattr(example, "_fields"):
            values = [example]
        else:
            raise InputError(
                f"the example has {len(values)} values, but forward takes {', '.join(names)}; "
                "give labels for the loss as target=, or wrap a tuple that is one argument in another"
            )
    names += [f"args.{i}" for i in range(len(values) - len(names))]
    return dict(zip(names, values, strict=False)), {}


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

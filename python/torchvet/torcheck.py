"""The interface of torcheck 1.0.1: `import torchvet.torcheck as torcheck`.

Its signatures and the wording of its errors are kept, because users' tests match on them.
"""

import functools
import operator
from collections.abc import Callable, Iterable
from types import MethodType
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import nn
from torch.compiler import is_dynamo_compiling
from torch.optim import Optimizer

from torchvet._native import is_within
from torchvet._torcheck_checks import OptimizerChecks, OutputChecks, Range

__all__ = [
    "add_module",
    "add_module_changing_check",
    "add_module_inf_check",
    "add_module_nan_check",
    "add_module_output_range_check",
    "add_module_unchanging_check",
    "add_tensor",
    "add_tensor_changing_check",
    "add_tensor_inf_check",
    "add_tensor_nan_check",
    "add_tensor_unchanging_check",
    "disable",
    "disable_modules",
    "disable_optimizers",
    "enable",
    "enable_modules",
    "enable_optimizers",
    "is_verbose",
    "register",
    "verbose_off",
    "verbose_on",
]


class _Switch:
    on = False


# Weak, so that a search over many models does not keep them all.
_optimizers: WeakKeyDictionary[Optimizer, OptimizerChecks] = WeakKeyDictionary()
_modules: WeakKeyDictionary[nn.Module, OutputChecks] = WeakKeyDictionary()
_optimizer_switches: WeakKeyDictionary[Optimizer, _Switch] = WeakKeyDictionary()
_module_switches: WeakKeyDictionary[nn.Module, _Switch] = WeakKeyDictionary()
_verbose = False
_uncompiled: Callable[[Callable[..., Any]], Callable[..., Any]] = torch.compiler.disable


class _CheckedForward:
    """Stands for `forward`. A hook would miss direct calls, and see other hooks' edits."""

    def __init__(self, forward: Callable[..., Any], checks: OutputChecks, switch: _Switch) -> None:
        copied = (*functools.WRAPPER_ASSIGNMENTS, "__code__")  # torch.export reads the code.
        functools.update_wrapper(self, forward, copied, updated=())
        self.__wrapped__, self._checks, self._switch = forward, checks, switch
        self._look_closely = _uncompiled(checks.run)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        output = self.__wrapped__(*args, **kwargs)
        if self._switch.on and (
            is_dynamo_compiling()
            or (ends := self._checks.safe_ends) is None
            or type(output) is not torch.Tensor
            or not is_within(output, *ends)
        ):
            self._look_closely(output, _verbose)
        return output

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of the module gets its own plain `forward`, and loads without torchvet."""
        return operator.getitem, ([self.__wrapped__], 0)


def register(optimizer: Optimizer) -> None:
    """Runs the checks on this optimizer's tensors after each of its steps."""
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"register takes an optimizer, not a {type(optimizer).__name__}")
    if optimizer in _optimizers:
        raise RuntimeError("The optimizer has already been registered.")
    enable_optimizers(optimizer)
    step, switch = optimizer.step, _optimizer_switches[optimizer]
    checks = _optimizers[optimizer] = OptimizerChecks(optimizer)
    look = checks.demands.breaches
    look_uncompiled = _uncompiled(lambda: look())

    # Not a step hook, which runs twice if a subclass's step calls its base's. Schedulers need a
    # method that keeps their marks, and GradScaler reads the signature.
    @functools.wraps(getattr(step, "__func__", step))
    def checked_step(self: Optimizer, /, *args: Any, **kwargs: Any) -> Any:
        loss = step(*args, **kwargs)
        if switch.on and (breaches := look_uncompiled() if is_dynamo_compiling() else look()):
            raise checks.error(breaches, _verbose)
        return loss

    vars(optimizer)["step"] = MethodType(checked_step, optimizer)


def add_tensor(
    tensor: torch.Tensor,
    tensor_name: str,
    module_name: str | None = None,
    changing: bool | None = None,
    check_nan: bool = False,
    check_inf: bool = False,
) -> None:
    """Adds checks on a tensor to the last registered optimizer that has it."""
    for checks in reversed(list(_optimizers.values())):
        if tensor in checks:
            checks.add(tensor, tensor_name, module_name, changing, check_nan, check_inf)
            return
    raise RuntimeError(
        "The tensor doesn't belong to any optimizer. Please register its optimizer first."
    )


def add_tensor_changing_check(
    tensor: torch.Tensor, tensor_name: str, module_name: str | None = None
) -> None:
    """Every step must change the tensor."""
    add_tensor(tensor, tensor_name, module_name, changing=True)


def add_tensor_unchanging_check(
    tensor: torch.Tensor, tensor_name: str, module_name: str | None = None
) -> None:
    """No step may change the tensor."""
    add_tensor(tensor, tensor_name, module_name, changing=False)


def add_tensor_nan_check(
    tensor: torch.Tensor, tensor_name: str, module_name: str | None = None
) -> None:
    """No step may leave a NaN in the tensor."""
    add_tensor(tensor, tensor_name, module_name, check_nan=True)


def add_tensor_inf_check(
    tensor: torch.Tensor, tensor_name: str, module_name: str | None = None
) -> None:
    """No step may leave an infinity in the tensor."""
    add_tensor(tensor, tensor_name, module_name, check_inf=True)


def _require_module(module: object) -> None:
    if not isinstance(module, nn.Module):
        raise RuntimeError(f"Module should be nn.Module type, but is {type(module)}.")


def _output_checks(module: nn.Module, name: str | None) -> OutputChecks:
    _require_module(module)
    if module not in _modules:
        enable_modules(module)
        _modules[module] = OutputChecks(name)
        module.forward = _CheckedForward(module.forward, _modules[module], _module_switches[module])
    return _modules[module]


def add_module(
    module: nn.Module,
    module_name: str | None = None,
    changing: bool | None = None,
    output_range: Range | None = None,
    negate_range: bool = False,
    check_nan: bool = False,
    check_inf: bool = False,
) -> None:
    """Adds checks on a module's parameters and on its output. NaN and inf checks cover both."""
    if changing is not None or check_nan or check_inf:
        _require_module(module)
        for name, parameter in module.named_parameters():
            add_tensor(parameter, name, module_name, changing, check_nan, check_inf)
    if output_range is not None or check_nan or check_inf:
        checks = _output_checks(module, module_name)
        checks.add(module_name, output_range, negate_range, check_nan, check_inf)


def add_module_changing_check(module: nn.Module, module_name: str | None = None) -> None:
    """Every step must change each of the module's parameters."""
    add_module(module, module_name, changing=True)


def add_module_unchanging_check(module: nn.Module, module_name: str | None = None) -> None:
    """No step may change any of the module's parameters."""
    add_module(module, module_name, changing=False)


def add_module_output_range_check(
    module: nn.Module,
    output_range: Range,
    negate_range: bool = False,
    module_name: str | None = None,
) -> None:
    """All of each output must lie in `(low, high)`, ends included; `None` leaves an end open.

    With `negate_range`, some of each output must lie outside.
    """
    _output_checks(module, module_name).add(module_name, output_range, negate_range, False, False)


def add_module_nan_check(module: nn.Module, module_name: str | None = None) -> None:
    """Neither the module's parameters nor its output may hold a NaN."""
    add_module(module, module_name, check_nan=True)


def add_module_inf_check(module: nn.Module, module_name: str | None = None) -> None:
    """Neither the module's parameters nor its output may hold an infinity."""
    add_module(module, module_name, check_inf=True)


def _enabled(switches: WeakKeyDictionary[Any, _Switch]) -> list[Any]:
    return [owner for owner, switch in switches.items() if switch.on]


def _switch_on(switches: WeakKeyDictionary[Any, _Switch], owners: Iterable[object]) -> None:
    for owner in owners:
        switches.setdefault(owner, _Switch()).on = True


def _switch_off(switches: WeakKeyDictionary[Any, _Switch], owners: Iterable[object]) -> None:
    for owner in owners:
        if owner not in switches or not switches[owner].on:
            raise KeyError(owner)
        switches[owner].on = False


def disable_optimizers(*optimizers: Optimizer) -> None:
    """Pauses the checks on their tensors. Raises `KeyError` for one that is not enabled."""
    _switch_off(_optimizer_switches, optimizers)


def disable_modules(*modules: nn.Module) -> None:
    """Pauses the checks on their outputs. Raises `KeyError` for one that is not enabled."""
    _switch_off(_module_switches, modules)


def disable(
    optimizers: Iterable[Optimizer] | None = None, modules: Iterable[nn.Module] | None = None
) -> None:
    """Pauses checks. An argument that is left out means all of its kind."""
    disable_optimizers(*(_enabled(_optimizer_switches) if optimizers is None else optimizers))
    disable_modules(*(_enabled(_module_switches) if modules is None else modules))


def enable_optimizers(*optimizers: Optimizer) -> None:
    """Resumes the checks on their tensors."""
    _switch_on(_optimizer_switches, optimizers)


def enable_modules(*modules: nn.Module) -> None:
    """Resumes the checks on their outputs."""
    _switch_on(_module_switches, modules)


def enable(
    optimizers: Iterable[Optimizer] | None = None, modules: Iterable[nn.Module] | None = None
) -> None:
    """Resumes checks. An argument that is left out means all of its kind."""
    enable_optimizers(*(_optimizers if optimizers is None else optimizers))
    enable_modules(*(_modules if modules is None else modules))


def verbose_on() -> None:
    """Makes each error also print the tensor that it is about."""
    global _verbose
    _verbose = True


def verbose_off() -> None:
    global _verbose
    _verbose = False


def is_verbose() -> bool:
    return _verbose

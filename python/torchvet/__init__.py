"""Finds NaN sources, weights that never train and tensors that stay on the CPU."""

import torch as _torch
from torchvet_launcher import require_matching_torch as _require_matching_torch

_require_matching_torch(_torch.__version__)

from torchvet import _hooks, testing, torcheck
from torchvet._check import Finding, FindingsError, Report, check
from torchvet._devices import DeviceInfo, Devices, best_device, devices, empty_cache
from torchvet._evaluation import evaluation
from torchvet._move import DeviceMixin, move
from torchvet._native import InputError
from torchvet._native import version as __version__
from torchvet._replay import Replay, replay
from torchvet._tensors import TensorInfo, Tensors, tensors
from torchvet._tracebacks import tracebacks
from torchvet._trap import NumericError, trap
from torchvet._watch import TrainingWarning, Watch, watch

_hooks.let_higher_order_operators_through()

__all__ = [
    "DeviceInfo",
    "DeviceMixin",
    "Devices",
    "Finding",
    "FindingsError",
    "InputError",
    "NumericError",
    "Replay",
    "Report",
    "TensorInfo",
    "Tensors",
    "TrainingWarning",
    "Watch",
    "__version__",
    "best_device",
    "check",
    "devices",
    "empty_cache",
    "evaluation",
    "move",
    "replay",
    "tensors",
    "testing",
    "torcheck",
    "tracebacks",
    "trap",
    "watch",
]

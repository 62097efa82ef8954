"""`torchvet.evaluation`."""

import contextlib
from collections.abc import Iterator
from functools import partial

import torch
from torch import nn

from torchvet._blocks import Block
from torchvet._native import InputError


def _restore(modes: list[tuple[nn.Module, bool]]) -> None:
    try:
        # An overridden `train` may have work to undo, such as merging an adapter into a weight.
        for module, training in modes:
            if module.training != training:
                module.train(training)
    finally:
        for module, training in modes:
            module.training = training


@contextlib.contextmanager
def _evaluating(models: tuple[nn.Module, ...]) -> Iterator[None]:
    # `train` reaches all children, so a shared one is listed again after each of its parents.
    modes = [
        (module, module.training)
        for model in models
        for _, module in model.named_modules(remove_duplicate=False)
        if hasattr(module, "training")  # Frozen TorchScript has no mode.
    ]
    try:
        for model in models:
            if hasattr(model, "training"):
                model.eval()
        with torch.inference_mode():
            yield
    finally:
        _restore(modes)


class evaluation(Block):
    """Runs a block, or a decorated function, with the models in eval mode and in inference mode.

    Afterwards each submodule has its own earlier mode again, also after an exception.
    """

    def __init__(self, *models: nn.Module) -> None:
        for model in models:
            if not isinstance(model, nn.Module):
                raise InputError(
                    f"evaluation takes modules, not a {type(model).__name__}; "
                    "write evaluation(model) or evaluation(*models)"
                )
        super().__init__(partial(_evaluating, models))

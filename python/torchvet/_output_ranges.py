"""The declared output ranges of a watched model."""

from collections.abc import Mapping

import torch
from torch import nn

from torchvet import _native
from torchvet._native import InputError
from torchvet._walk import tensors_in
from torchvet._watch_hooks import Hook


class OutputRange:
    """A name is a module's, and may go on into its output: `decoder`, `logits`, `lstm.0`."""

    def __init__(
        self,
        modules: Mapping[str, nn.Module],
        name: str,
        ends: tuple[float, float],
        watch: _native.Watch,
    ) -> None:
        if not ends[0] <= ends[1]:
            raise InputError(f"the range of `{name}` is empty; give the lower end first")
        path = name
        while path not in modules:
            path = path.rpartition(".")[0]
        self._path, self._part = path, name[len(path) :].lstrip(".")
        self._ends, self._watch = ends, watch
        self.module = modules[path]

    def attach(self) -> torch.utils.hooks.RemovableHandle:
        return self.module.register_forward_hook(Hook(self._check))

    def _chosen(self, output: object) -> dict[str, torch.Tensor]:
        tensors = {"": output} if isinstance(output, torch.Tensor) else tensors_in(output)
        if not self._part:
            # Indices and lengths stand beside the values that a range is about.
            return {path: t for path, t in tensors.items() if t.is_floating_point()} or tensors
        chosen = {p: t for p, t in tensors.items() if f"{p}.".startswith(f"{self._part}.")}
        if not chosen:
            owner = f"`{self._path}`" if self._path else "the model"
            parts = ", ".join(filter(None, tensors)) or "no parts"
            raise InputError(
                f"output_range names `{self._part}`, which is neither a module of {owner} "
                f"nor in its output, which has {parts}"
            )
        return chosen

    def _check(self, _module: nn.Module, _arguments: object, output: object) -> None:
        for path, tensor in self._chosen(output).items():
            name = f"`{path}` in the output" if path else "the output"
            name += f" of `{self._path}`" if self._path else ""
            self._watch.check_output(name, tensor, *self._ends, self._path)

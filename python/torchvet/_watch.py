"""`torchvet.watch`: ties the native watch to a model's and its optimizers' hooks."""

import contextlib
import os
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import nn
from torch.optim import Optimizer

from torchvet import _native
from torchvet._arguments import unwrapped
from torchvet._batches import Batches
from torchvet._check import Ends, Finding, FindingsError, output_ends_of, several
from torchvet._live import Optimizers, optimizers_in, parameters_of
from torchvet._native import InputError
from torchvet._output_ranges import OutputRange
from torchvet._ranks import Ranks, is_distributed
from torchvet._sites import watched_models
from torchvet._trap import NumericError, error_for
from torchvet._watch_hooks import PLAIN_OPTIMIZERS, is_capturing, uncompiled

_COMPILED = (
    "torchvet.watch does not look inside compiled code. It still checks the loss, the gradients, "
    "the buffers and the parameters at each step, but there it names no line and checks no output "
    "range; run the batch without torch.compile for those."
)
_CAPTURED = "torchvet.watch cannot check an optimizer step that is captured in a CUDA graph."


class TrainingWarning(UserWarning):
    """Parameters that are stuck, or frozen ones that changed."""


class _News(NamedTuple):
    distance: int
    error: NumericError | None
    progress: dict[str, int]


def _call_if_alive(method: "weakref.WeakMethod[Callable[..., None]]", *arguments: object) -> None:
    __tracebackhide__ = True
    if alive := method():
        alive(*arguments)


class Watch:
    """A running watch. As a context manager, it closes at the end of the block."""

    def __init__(
        self,
        model: nn.Module,
        optimizers: list[Optimizer],
        frozen: list[str],
        output_ranges: dict[str, Ends],
        patience: int,
        strict: bool,
        witness_dir: str | os.PathLike[str] | None,
        group: "dist.ProcessGroup | None",
    ) -> None:
        self.findings: list[Finding] = []
        self.notices: list[str] = []
        self.steps = 0
        self._model, self._optimizers, self._frozen = unwrapped(model), optimizers, frozen
        self._patience, self._strict = patience, strict
        stop, meet = (
            partial(_call_if_alive, weakref.WeakMethod(one)) for one in (self._stop, self._meet)
        )
        self._native = _native.Watch(stop, meet, patience)
        self._list_tensors()
        self._native.note_masks()
        self._compiled_calls = self._native.compiled_calls
        modules = dict(self._model.named_modules(remove_duplicate=False)) | {"": model}
        self._ranges = [OutputRange(modules, *one, self._native) for one in output_ranges.items()]
        self._batches = None if witness_dir is None else Batches(model, witness_dir, self._native)
        self._ranks = Ranks(model, group) if is_distributed() else None
        self._held: _native.Incident | None = None
        self._reported: set[str] = set()
        # Of each optimizer's step that is under way. A subclass's step can hold its base's.
        self._evaluations = [0] * len(optimizers)
        self._handles: list[torch.utils.hooks.RemovableHandle] = []
        self._is_closed = False
        watched_models[id(self)] = self._model
        self.resume()
        if any(map(_is_compiled, model.modules())):
            self._notice_compiled()

    def pause(self) -> None:
        """Stops checking, at no cost, until `resume`. In a job, all ranks have to."""
        while self._handles:
            self._handles.pop().remove()
        self._native.set_running(False)

    def resume(self) -> None:
        if self._is_closed:
            raise InputError("this watch is closed; start another with torchvet.watch")
        if self._handles:
            return
        for index, optimizer in enumerate(self._optimizers):
            before, after = partial(self._before_step, index), partial(self._after_step, index)
            self._handles.append(optimizer.register_step_pre_hook(uncompiled(before)))
            self._handles.append(optimizer.register_step_post_hook(uncompiled(after)))
        self._handles += [one.attach() for one in self._ranges]
        self._handles += self._batches.attach() if self._batches else []
        self._native.set_running(True)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        was_running = bool(self._handles)
        self.pause()
        try:
            yield
        finally:
            if was_running and not self._is_closed:
                self.resume()

    def close(self) -> None:
        """Reports what is still outstanding, and takes every hook off."""
        try:
            if self._handles:
                self._native.finish()
                if self._ranks and not (self._ranks.have_met and is_distributed()):
                    self._ranks.part()
                self._meet()
        finally:
            self._shut()

    def _shut(self) -> None:
        self.pause()
        self._is_closed = True
        if self._ranks:
            self._ranks.part()
        watched_models.pop(id(self), None)

    def __enter__(self) -> "Watch":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        (self.close if kind is None else self._shut)()

    def _list_tensors(self) -> None:
        """Parameters can be added and replaced during a run, so this is done again and again."""
        known: dict[int, tuple[list[str], torch.Tensor, list[int]]] = {}
        for name, tied in self._model.named_parameters(remove_duplicate=False):
            known.setdefault(id(tied), ([], tied, []))[0].append(name)
        for index, optimizer in enumerate(self._optimizers):
            for place, parameter in enumerate(parameters_of(optimizer)):
                name = f"parameter {place} of optimizer {index}"
                known.setdefault(id(parameter), ([name], parameter, []))[2].append(index)
        self._members = [list(map(id, parameters_of(one))) for one in self._optimizers]
        registries = [
            (f"{path}." if path else "", module._buffers)
            for path, module in self._model.named_modules()
            if isinstance(module._buffers, dict) and module._buffers
        ]
        self._native.set_roster(list(known.values()), registries, self._frozen)

    def _before_step(
        self, index: int, optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
        if len(args) > 1 and callable(args[1]):
            return (args[0], partial(self._evaluate, index, args[1]), *args[2:]), kwargs
        if closure := kwargs.get("closure"):
            return args, kwargs | {"closure": partial(self._evaluate, index, closure)}
        self._check_step(index)
        return None

    def _evaluate(self, index: int, closure: Callable[[], Any]) -> Any:
        """With a closure, the gradients are made inside the step."""
        self._native.set_running(True)
        loss = closure()
        self._check_step(index)
        return loss

    def _check_step(self, index: int) -> None:
        __tracebackhide__ = True
        if is_capturing():
            return _warn(_CAPTURED, UserWarning)
        optimizer = self._optimizers[index]
        is_due = self.steps % self._patience == 0
        if is_due or list(map(id, parameters_of(optimizer))) != self._members[index]:
            self._list_tensors()
        is_repeat = self._evaluations[index] > 0
        self._native.before_step(index, getattr(optimizer, "found_inf", None), is_repeat)
        self._meet()
        self._evaluations[index] += 1
        if self._native.compiled_calls != self._compiled_calls:
            self._notice_compiled()
        self._native.begin_update()

    def _meet(self) -> None:
        __tracebackhide__ = True
        progress = self._native.take_progress()
        if self._ranks:
            self._act_on(self._ranks.exchange(self._news_with(progress)))
        elif progress:
            self._act_on([_News(0, None, progress)])

    def _after_step(self, index: int, optimizer: Optimizer, *_: object) -> None:
        evaluations, self._evaluations[index] = self._evaluations[index], 0
        # The first step shows whether the optimizer was loaded with a NaN in its state.
        is_plain = evaluations == 1 and self.steps >= len(self._optimizers)
        try:
            self._native.after_step(index, is_plain and type(optimizer) in PLAIN_OPTIMIZERS)
        finally:
            self.steps += evaluations > 0
            if self._batches:
                self._batches.forget()

    def _stop(self, incident: _native.Incident) -> None:
        __tracebackhide__ = True
        if self._ranks:
            self._held = self._held or incident
        else:
            self._raise(self._error_for(incident))

    def _error_for(self, incident: _native.Incident) -> NumericError:
        step, rank = self.steps + 1, self._ranks.own if self._ranks else None
        incident.add_note(f"in step {step}" + ("" if rank is None else f", on rank {rank}"))
        # A rank that only received the damage has no batch to show for it.
        if self._batches and (rank is None or incident.distance < 2):
            stem = f"step-{step}" + ("" if rank is None else f"-rank-{rank}")
            try:
                incident.set_witness(self._batches.save(incident.clock, stem) or "")
            except InputError as failure:
                incident.add_note(f"the batch could not be saved: {failure}")
        error = error_for(incident)
        error.step, error.rank = step, rank
        return error

    def _news_with(self, progress: dict[str, int]) -> _News | None:
        if not self._held:
            return _News(0, None, progress) if progress else None
        first, self._held = self._held, None
        return _News(first.distance, self._error_for(first), progress)

    def _act_on(self, everyones: Iterable[_News]) -> None:
        __tracebackhide__ = True
        progress: dict[str, int] = {}
        for news in sorted(everyones, key=lambda one: one.distance):
            if news.error:
                self._raise(news.error)
            for name in news.progress.keys() - self._reported:
                progress[name] = progress.get(name, 0) | news.progress[name]
        for incident in _native.judge_progress(progress, self._patience):
            finding = Finding(**incident.fields())
            self.findings.append(finding)
            self._reported.update(finding.tensors)
            if finding.level == "note":
                continue
            report = "\n" + incident.render().rstrip("\n")
            if self._strict:
                raise FindingsError(report)
            if not self._ranks or self._ranks.does_speak:
                _warn(report, TrainingWarning)

    def _raise(self, error: NumericError) -> None:
        __tracebackhide__ = True
        if not self.findings or self.findings[-1].line != error.finding.line:
            self.findings.append(error.finding)
        raise error

    def _notice_compiled(self) -> None:
        if _COMPILED not in self.notices:
            self.notices.append(_COMPILED)
            _warn(_COMPILED, UserWarning)


def _warn(text: str, kind: type[Warning]) -> None:
    """The text names its own line, and the caller is some hook of PyTorch's."""
    warnings.warn_explicit(text, kind, "torchvet.watch", 0)


def _is_compiled(module: nn.Module) -> bool:
    return (
        "_orig_mod" in module._modules or getattr(module, "_compiled_call_impl", None) is not None
    )


def watch(
    model: nn.Module,
    optimizer: Optimizers,
    *,
    frozen: str | Iterable[str] = (),
    output_range: Ends | Mapping[str, Ends] | None = None,
    patience: int = 20,
    strict: bool = False,
    witness_dir: str | os.PathLike[str] | None = None,
    group: "dist.ProcessGroup | None" = None,
) -> Watch:
    """Watches a training run until `close`, and changes none of its results.

    It raises `NumericError` before a NaN or an infinity can ruin the weights, and for an output out
    of its range. Parameters that stay unchanged for `patience` steps, and `frozen` ones that
    change, give a `TrainingWarning`, or with `strict` a `FindingsError`.
    """
    if not isinstance(model, nn.Module):
        raise InputError(f"a {type(model).__name__} cannot be watched; give an nn.Module")
    if not isinstance(patience, int) or patience < 1:
        raise InputError(f"patience={patience!r} is no number of steps; give 1 or more")
    ranges = output_ends_of(output_range)
    optimizers = optimizers_in(optimizer)
    return Watch(model, optimizers, several(frozen), ranges, patience, strict, witness_dir, group)

"""Lets the watches of a distributed job reach one verdict, so that no rank is left waiting."""

import itertools
import zlib
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

_keys_in_use: set[str] = set()


def is_distributed() -> bool:
    return dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1


class Ranks:
    """A collective with a rank that has no watch would hang, so each signs in at the store."""

    def __init__(self, model: nn.Module, group: "dist.ProcessGroup | None") -> None:
        self.own = dist.get_rank()
        self._model, self._group, self._size = model, group, dist.get_world_size(group)
        self._is_first = dist.get_rank(group) == 0
        self._device = dist.distributed_c10d._get_object_coll_device(group)
        self._all_watch: bool | None = True if group is not None else None
        if group is None:
            self._sign_in()

    def _sign_in(self) -> None:
        """Watches of the same model belong together if they start before any of them steps."""
        self._store = dist.distributed_c10d._get_default_store()
        names = zlib.crc32(repr([name for name, _ in self._model.named_parameters()]).encode())
        keys = (f"torchvet/watch/{names}/{n}" for n in itertools.count())
        unused = (key for key in keys if key not in _keys_in_use)
        self._key = next(key for key in unused if not self._store.check([f"{key}/decided"]))
        _keys_in_use.add(self._key)
        self._store.add(self._key, 1)

    def part(self) -> None:
        """From here on this rank works alone."""
        if self._all_watch is None and is_distributed():
            self._store.add(self._key, -1)
            _keys_in_use.remove(self._key)
        self._all_watch = False

    @property
    def have_met(self) -> bool:
        return bool(self._all_watch)

    @property
    def does_speak(self) -> bool:
        return self._is_first or not self._are_together()

    def _are_together(self) -> bool:
        """Is asked at the first step. By then backward has made the ranks meet."""
        if self._all_watch is None:
            count = self._store.add(self._key, 0)
            # Whoever comes first decides for all.
            decided = self._store.compare_set(f"{self._key}/decided", "", str(count))
            self._all_watch = int(decided) == self._size
        # Under `join`, a rank that is out of batches answers only the wrapper's own collectives.
        joining = getattr(self._model, "_join_config", None)
        return self._all_watch and not (joining and joining.enable)

    def exchange(self, news: Any) -> list[Any]:
        """Every rank's news, or nothing if none has any, which costs one small all-reduce."""
        if not self._are_together():
            return [news] if news else []
        has_news = torch.full((1,), bool(news), dtype=torch.int32, device=self._device)
        dist.all_reduce(has_news, group=self._group)
        if not has_news.item():
            return []
        everyones: list[Any] = [None] * self._size
        dist.all_gather_object(everyones, news, group=self._group)
        return [one for one in everyones if one]

"""Lets the watches of a distributed job reach one verdict, so that no rank is left waiting."""

import itertools
from typing import Any

import torch
import torch.distributed as dist

_serial = itertools.count()


def is_distributed() -> bool:
    return dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1


class Ranks:
    """A collective with a rank that has no watch would hang, so each signs in at the store."""

    def __init__(self, group: "dist.ProcessGroup | None") -> None:
        self._group, self._size = group, dist.get_world_size(group)
        self._store = dist.distributed_c10d._get_default_store()
        self._key = f"torchvet/watch/{next(_serial)}"
        self._store.add(self._key, 1)
        self._all_watch: bool | None = True if group is not None else None
        self._device = dist.distributed_c10d._get_object_coll_device(group)

    @property
    def are_together(self) -> bool:
        """Is asked at the first step. By then backward has made the ranks meet."""
        if self._all_watch is None:
            count = self._store.add(self._key, 0)
            # Whoever comes first decides for all.
            decided = self._store.compare_set(f"{self._key}/decided", "", str(count))
            self._all_watch = int(decided) == self._size
        return self._all_watch

    def exchange(self, news: Any) -> list[Any]:
        """Every rank's news, or nothing if none has any, which costs one small all-reduce."""
        if not self.are_together:
            return [news] if news else []
        has_news = torch.full((1,), bool(news), dtype=torch.int32, device=self._device)
        dist.all_reduce(has_news, group=self._group)
        if not has_news.item():
            return []
        everyones: list[Any] = [None] * self._size
        dist.all_gather_object(everyones, news, group=self._group)
        return [one for one in everyones if one]

"""The devices of this machine."""

import contextlib
import gc
import os
import platform
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import torch

from torchvet._native import InputError

DeviceLike = torch.device | str | int


@dataclass(frozen=True)
class DeviceInfo:
    device: torch.device
    name: str
    total_memory: int
    free_memory: int


class Devices(list[DeviceInfo]):
    """The best device comes first. Printing it adds the versions of torch, CUDA and cuDNN."""

    def __repr__(self) -> str:
        lines = [
            f"{str(one.device):8}{one.name}, {one.free_memory / 2**30:.1f} of "
            f"{one.total_memory / 2**30:.1f} GiB free"
            for one in self
        ]
        cuda = torch.version.cuda or "none"
        cudnn = torch.backends.cudnn.version() or "none"  # type: ignore[no-untyped-call]
        versions = f"torch {torch.__version__}, CUDA {cuda}, cuDNN {cudnn}"
        return "\n".join([*lines, versions])


def parse_device(device: DeviceLike) -> torch.device:
    """A number is a CUDA device."""
    if isinstance(device, torch.device):
        return device
    text = f"cuda:{device}" if isinstance(device, int) else str(device).strip().lower()
    with contextlib.suppress(RuntimeError):
        # torch keeps an index in one byte, and would take cuda:256 for cuda:0.
        if str(parsed := torch.device(text)) == text:
            return parsed
    raise InputError(f"{device!r} is no device; write cpu, cuda, cuda:1 or mps")


def _host_memory() -> tuple[int, int]:
    """Total and free bytes. File caches count as free, where the system tells them apart."""
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with contextlib.suppress(OSError):
        if found := re.search(r"MemAvailable: *(\d+) kB", Path("/proc/meminfo").read_text()):
            return total, int(found[1]) * 1024
    return total, total


def devices() -> Devices:
    found = Devices()
    for index in range(torch.cuda.device_count()):
        free, total = torch.cuda.mem_get_info(index)
        found.append(
            DeviceInfo(torch.device("cuda", index), torch.cuda.get_device_name(index), total, free)
        )
    if torch.backends.mps.is_available():
        total = torch.mps.recommended_max_memory()
        found.append(
            DeviceInfo(
                torch.device("mps"), "Metal", total, total - torch.mps.driver_allocated_memory()
            )
        )
    total, free = _host_memory()
    found.append(
        DeviceInfo(torch.device("cpu"), f"{os.cpu_count()} {platform.machine()} cores", total, free)
    )
    return found


def _is_available(device: torch.device) -> bool:
    if device.type == "cuda":
        return (device.index or 0) < torch.cuda.device_count()
    backend = getattr(torch, device.type, None)
    return bool(getattr(backend, "is_available", lambda: False)())


def best_device(prefer: DeviceLike | Iterable[DeviceLike] | None = None) -> torch.device:
    """The first of `prefer` that exists, else CUDA, MPS or the CPU. It warns if it falls back."""
    named = prefer if isinstance(prefer, Iterable) and not isinstance(prefer, str) else [prefer]
    wanted = [parse_device(one) for one in named if one is not None]
    usual = map(torch.device, ("cuda", "mps", "cpu"))
    best = next(filter(_is_available, (*wanted, *usual)))
    if wanted and best != wanted[0]:
        warnings.warn(f"{wanted[0]} is not available; using {best}", stacklevel=2)
    return best


def empty_cache() -> None:
    """Frees unreachable tensors, and hands the accelerators' cached memory back to the driver."""
    gc.collect()
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        torch.cuda.empty_cache()
    if torch.backends.mps.is_available():
        torch.mps.empty_cache()

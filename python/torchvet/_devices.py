"""The devices of this machine."""

import gc
import os
import platform
import warnings
from collections.abc import Iterable
from dataclasses import dataclass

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
        cudnn = torch.backends.cudnn.version()  # type: ignore[no-untyped-call]
        versions = f"torch {torch.__version__}, CUDA {torch.version.cuda or 'none'}, cuDNN {cudnn or 'none'}"
        return "\n".join([*lines, versions])


def parse_device(device: DeviceLike) -> torch.device:
    try:
        if isinstance(device, int):
            return torch.device("cuda", device)
        return torch.device(device.strip().lower() if isinstance(device, str) else device)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"{device!r} is no device; write cpu, cuda, cuda:1 or mps") from error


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
    total, free = (
        os.sysconf("SC_PAGE_SIZE") * os.sysconf(f"SC_{kind}_PAGES") for kind in ("PHYS", "AVPHYS")
    )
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
    """The first of `prefer` that this machine has, and else CUDA, MPS or the CPU, with a warning."""
    named = [prefer] if isinstance(prefer, (torch.device, str, int)) else prefer or []
    wanted = [parse_device(one) for one in named]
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

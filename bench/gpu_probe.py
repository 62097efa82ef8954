"""The CUDA probe against the device's copy bandwidth. Fails if a plain probe is below 80% of it."""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import torch
from torchvet._native import ProbeQueue

BYTES = 1 << 30
LEAST_SHARE = 0.8


def seconds_of(work: Callable[[], object]) -> float:
    """The median on the device's clock. The launches queue up, so their cost is not counted."""
    marks = [torch.Event("cuda", enable_timing=True) for _ in range(32)]
    for mark in marks:
        work()
        mark.record()
    torch.cuda.synchronize()
    return (
        statistics.median(a.elapsed_time(b) for a, b in zip(marks, marks[1:], strict=False)) / 1e3
    )


def share_of_copy(label: str, tensors: list[torch.Tensor], fingerprint: bool, copy: float) -> float:
    queue = ProbeQueue()
    speed = sum(one.nbytes for one in tensors) / seconds_of(
        partial(queue.push, tensors, fingerprint)
    )
    queue.read()
    label += ", with fingerprints" * fingerprint
    print(f"  {label:44}{speed / 1e9:7.0f} GB/s {speed / copy:6.1%}", flush=True)
    return speed / copy


def host_microseconds_per_push() -> float:
    queue, tensors, count = ProbeQueue(), [torch.ones(10, device="cuda")], 10_000
    start = time.perf_counter()
    for _ in range(count):
        queue.push(tensors, False)
    queue.read()
    return (time.perf_counter() - start) / count * 1e6


def main() -> None:
    source = torch.randn(BYTES // 4, device="cuda")
    copy = 2 * BYTES / seconds_of(partial(torch.empty_like(source).copy_, source))
    print(f"{torch.cuda.get_device_name()} copies at {copy / 1e9:.0f} GB/s, read and written")
    shares = []
    for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
        tensor = torch.randn(BYTES // dtype.itemsize, device="cuda", dtype=dtype)
        shares.append(share_of_copy(f"1 GB of {dtype}", [tensor], False, copy))
        share_of_copy(f"1 GB of {dtype}", [tensor], True, copy)
    share_of_copy("1 GB in 256 tensors", list(source.chunk(256)), True, copy)
    share_of_copy("half of each row of 1 GB", [source.view(-1, 1024)[:, :512]], False, copy)
    print(f"a push of a small tensor from Python takes {host_microseconds_per_push():.1f} µs")
    if min(shares) < LEAST_SHARE:
        sys.exit(f"the probe is below {LEAST_SHARE:.0%} of the copy bandwidth")


if __name__ == "__main__":
    main()

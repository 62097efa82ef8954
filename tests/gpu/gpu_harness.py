"""The device that the tests in this folder run on: CUDA, or the stand-in of tests/tools."""

import contextlib
import os
from pathlib import Path

import pytest
import torch
from harness import BUILD

STAND_IN_LIBRARY = BUILD / "lib" / "libstand_in_device.so"
ON_STAND_IN = "TORCHVET_TEST_STAND_IN" in os.environ
DEVICE = "standin:0" if ON_STAND_IN else "cuda:0"
# For the `torchvet` program.
ENVIRONMENT = dict(os.environ)

if ON_STAND_IN:
    # Conda's LibTorch needs the libstdc++ beside it, which the first program does not look for.
    libraries = Path(torch.__path__[0], "lib", "libtorch_cpu.so").resolve().parent
    ENVIRONMENT |= {"LD_PRELOAD": str(STAND_IN_LIBRARY), "LD_LIBRARY_PATH": str(libraries)}
    torch.ops.load_library(STAND_IN_LIBRARY)
    torch._register_device_module("standin", torch.cpu)

needs_cuda = pytest.mark.skipif(
    ON_STAND_IN or not torch.cuda.is_available(), reason="needs a CUDA GPU; see docs/gpu.md"
)
needs_device = pytest.mark.skipif(False, reason="") if ON_STAND_IN else needs_cuda


@contextlib.contextmanager
def waits_at_most(count):
    """On CUDA only waits inside torch can be seen, and there must be none."""
    if ON_STAND_IN:
        before = torch.ops.stand_in.waits()
        yield
        assert torch.ops.stand_in.waits() - before <= count
        return
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")

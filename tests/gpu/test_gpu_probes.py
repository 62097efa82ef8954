"""Probes on the device against probes on the CPU."""

import os
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from gpu_harness import DEVICE, ON_STAND_IN, needs_cuda, needs_device, waits_at_most
from torchvet._native import ProbeQueue

pytestmark = needs_device

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
DTYPES = [*FLOATS, torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
SPECIAL = [torch.nan, -torch.nan, torch.inf, -torch.inf, -0.0, 1e-40, 6e-8]
# About a second of a GPU's clock.
LONG = 2_000_000_000


def read(tensors, fingerprint=True):
    queue = ProbeQueue()
    queue.push(tensors, fingerprint)
    return queue.read()


def assert_agree(tensors):
    for fingerprint in (False, True):
        expected = read([tensor.cpu() for tensor in tensors], fingerprint)
        assert read(tensors, fingerprint) == expected
        queue = ProbeQueue()
        for tensor in tensors:
            queue.push([tensor], fingerprint)
        assert queue.read() == expected


def random_view(dtype, dice):
    tensor = torch.randn(dice.randint(1, 5), dice.randint(1, 40), dice.randint(1, 300)).double()
    for _ in range(dice.randrange(4) if dtype in FLOATS else 0):
        tensor.view(-1)[dice.randrange(tensor.numel())] = dice.choice(SPECIAL)
    tensor = (tensor if dtype in FLOATS else (25 * tensor).long()).to(dtype).to(DEVICE)
    cuts = [slice(dice.randrange(size), None, dice.randint(1, 3)) for size in tensor.shape]
    tensor = tensor[tuple(dice.choice([cut, slice(None)]) for cut in cuts)]
    tensor = tensor.permute(dice.sample(range(3), 3))
    return tensor.expand(2, -1, -1, -1) if dice.random() < 0.25 else tensor


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_agrees_on_random_views(dtype):
    dice = random.Random(0)
    assert_agree([random_view(dtype, dice) for _ in range(4 if ON_STAND_IN else 150)])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_agrees_on_edges(dtype):
    limits = torch.finfo(dtype)
    numbers = torch.tensor([*SPECIAL, limits.max, limits.min, limits.tiny], dtype=torch.float64)
    values = numbers.to(dtype).to(DEVICE)
    assert_agree([values, values[:0], values[:4], values[2:4], *values.unbind()])


@needs_cuda
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_agrees_at_every_alignment(dtype):
    width = 16 // dtype.itemsize
    tile = 1024 * width
    lengths = (1, width, tile - 1, tile, tile + 1, 2 * tile + 1)
    # Each view ends where its memory does, so that compute-sanitizer sees a read past it.
    assert_agree(
        [
            (torch.arange(start + length) % 100 + 1).to(dtype).to(DEVICE)[start:]
            for start in range(width + 1)
            for length in lengths
        ]
    )


@needs_cuda
@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_agrees_on_every_16_bit_value(dtype):
    assert_agree(list(torch.arange(-32768, 32768).short().view(dtype).to(DEVICE).split(67)))


@needs_cuda
def test_reads_more_than_2_to_the_32_elements():
    tensor = torch.ones(2**32 + 5, dtype=torch.int8, device=DEVICE)
    tensor[-1], tensor[2**31 + 1] = 9, -7
    assert read([tensor]) == read([tensor.cpu()])
    assert read([tensor])[0][:2] == (-7, 9)


def test_reads_the_values_as_they_were_when_pushed():
    tensor, queue = torch.zeros(1000, device=DEVICE), ProbeQueue()
    with waits_at_most(0):
        for _ in range(20):
            queue.push([tensor.add_(1)], True)
    with waits_at_most(1):
        assert [reading[0] for reading in queue.read()] == list(range(1, 21))


@needs_cuda
def test_pushing_neither_waits_nor_allocates():
    tensors, queue = [torch.randn(1000, device=DEVICE) for _ in range(5000)], ProbeQueue()
    queue.push(tensors, True), queue.read()
    allocations = torch.cuda.memory_stats()["allocation.all.allocated"]
    torch.cuda._sleep(LONG)
    queue.push(tensors, True)
    queue.push(tensors[:1], False)
    assert not torch.cuda.current_stream().query()
    assert torch.cuda.memory_stats()["allocation.all.allocated"] == allocations
    assert len(queue.read()) == 5001


@needs_cuda
def test_follows_the_current_stream():
    queue, streams = ProbeQueue(), [torch.cuda.Stream() for _ in range(3)]
    tensors = [torch.zeros(10, device=DEVICE) for _ in streams]
    torch.cuda.synchronize()
    for index, stream in enumerate(streams):
        with torch.cuda.stream(stream):
            torch.cuda._sleep(LONG // 10 * (3 - index))
            queue.push([tensors[index].fill_(index + 1)], False)
    assert [reading[0] for reading in queue.read()] == [1, 2, 3]


@needs_cuda
def test_threads_have_their_own_queues():
    def lowest(value):
        return {read([torch.full((99,), value, device=DEVICE)])[0][0] for _ in range(200)}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lowest, range(4))) == [{0}, {1}, {2}, {3}]


@needs_cuda
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA GPUs")
def test_keeps_the_order_across_devices():
    devices = ["cuda:1", "cpu", "cuda:0", "cuda:1"]
    tensors = [torch.full((5,), index, device=device) for index, device in enumerate(devices)]
    assert [reading[0] for reading in read(tensors)] == [0, 1, 2, 3]
    assert torch.cuda.current_device() == 0


@needs_cuda
def test_is_captured_in_a_graph():
    tensor, queue = torch.ones(1000, device=DEVICE), ProbeQueue()
    tensor.log()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        queue.push([tensor.log()], True)
        with pytest.raises(RuntimeError, match="being captured"):
            queue.read_replay()
    for value in (-1.0, 0.0, 2.0):
        tensor.fill_(value)
        graph.replay()
        assert queue.read_replay() == read([tensor.log().cpu()])


@needs_cuda
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "initcheck", "synccheck"])
def test_compute_sanitizer_is_clean(tool):
    # initcheck has to see torch's kernels write.
    only_ours = [] if tool == "initcheck" else ["--kernel-name", "kns=torchvet_probe"]
    sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", *only_ours]
    tests = "(random_views or edges or alignment) and (float16 or float64 or uint8)"
    done = subprocess.run(
        [
            *sanitizer,
            "--report-api-errors",
            "no",
            sys.executable,
            "-m",
            "pytest",
            __file__,
            "-qk",
            tests,
        ],
        env=os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-1000:]
    assert " passed" in done.stdout and " 0 errors" in done.stdout.replace("(", " ")

"""What can be known of the GPU code on a machine that has no GPU."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torchvet as package
from gpu_harness import STAND_IN_LIBRARY
from harness import BUILD, ROOT, save, torchvet

NO_GPU = os.environ | {"CUDA_VISIBLE_DEVICES": ""}


def test_the_gpu_tests_pass_on_a_stand_in_device():
    assert STAND_IN_LIBRARY.exists()
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *Path(__file__).parent.glob("test_gpu_*.py")],
        env=NO_GPU | {"TORCHVET_TEST_STAND_IN": "1"},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout[-6000:] + done.stderr


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return save(torch.nn.Linear(2, 2), (torch.ones(2),), "export", tmp_path_factory.mktemp("m"))


@pytest.mark.parametrize(
    ("device", "reason"),
    [
        ("cuda", "no NVIDIA driver|built without CUDA|finds no CUDA device"),
        ("cuda:1", "no NVIDIA driver|built without CUDA|finds no CUDA device"),
        ("mps", "built without MPS"),
        *[(name, "is no device; write") for name in ("gpu", "cuda:256", "cuda:-1", "meta", "")],
    ],
)
def test_a_device_that_is_not_there_exits_2_and_says_why(archive, device, reason):
    done = torchvet("check", archive, "--device", device, env=NO_GPU)
    assert done.returncode == 2
    assert re.search(reason, done.stderr), done.stderr


def test_auto_says_that_it_took_the_cpu(archive):
    assert "reruns are on the CPU" in torchvet("check", archive, env=NO_GPU).stdout


def test_the_report_is_the_same_when_the_cpu_is_probed_through_aten(tmp_path):
    class Length(torch.nn.Linear):
        def forward(self, x):
            length = super().forward(x).square().sum(1).sqrt()
            return length + (1 - x).log().sum(1)

    path = save(Length(2, 2, bias=False), (torch.rand(3, 2),), "export", tmp_path)
    report = torchvet("check", path, env=NO_GPU).stdout
    assert report.count("confirmed:") == 2
    assert torchvet("check", path, env=NO_GPU | {"TORCHVET_PROBES": "aten"}).stdout == report


def test_python_refuses_a_device_that_is_not_there(archive):
    with pytest.raises(package.InputError, match="cannot run on cuda:99: .*; use"):
        package.check(archive, device=99)


def test_checking_an_archive_leaves_the_generator_alone(archive):
    before = torch.get_rng_state()
    package.check(archive)
    assert torch.get_rng_state().equal(before)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="the CUDA library is built only with nvcc")
def test_the_cuda_library_is_built_for_sm_80_and_sm_90_and_needs_no_cuda_runtime():
    library = (BUILD / "lib" / "libtorchvet_cuda.so").read_bytes()
    assert b"torchvet_open_gpu" in library
    assert b"-arch sm_80" in library and b"-arch sm_90" in library
    needed = subprocess.check_output(["ldd", BUILD / "lib" / "libtorchvet_cuda.so"], text=True)
    assert not re.search("libcuda|libtorch|libc10", needed)

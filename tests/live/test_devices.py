"""Listing and choosing devices, and the check of torch's version."""

import gc
import weakref

import pytest
import torch
import torchvet
import torchvet_launcher


def test_the_cpu_comes_last_and_versions_are_printed():
    found = torchvet.devices()
    assert found[-1].device == torch.device("cpu")
    assert 0 < found[-1].free_memory <= found[-1].total_memory
    assert f"torch {torch.__version__}, CUDA" in str(found)


def test_the_best_device_falls_back_and_says_so(recwarn):
    best = torchvet.best_device()
    assert best.type == torchvet.devices()[0].device.type
    assert torchvet.best_device(" CPU ") == torch.device("cpu")
    assert not recwarn.list
    with pytest.warns(UserWarning, match=f"cuda:99 is not available; using {best}"):
        assert torchvet.best_device("cuda:99") == best
    with pytest.warns(UserWarning, match="using cpu"):
        assert torchvet.best_device([99, "cpu"]) == torch.device("cpu")


@pytest.mark.parametrize("text", ["", "gpu", "cuda:", "cuda:-1", "cuda:256", "cuda0", -1, 1.5])
def test_a_malformed_device_gets_advice(text):
    for call in (torchvet.best_device, lambda device: torchvet.move([], device)):
        with pytest.raises(torchvet.InputError, match="is no device; write cpu, cuda"):
            call(text)


def test_emptying_the_cache_frees_tensors_in_cycles():
    gc.collect()
    cycle = [torch.ones(1)]
    cycle.append(cycle)
    tensor = weakref.ref(cycle[0])
    del cycle
    assert tensor() is not None
    torchvet.empty_cache()
    assert tensor() is None


def test_another_release_of_torch_is_refused_with_the_way_out():
    torchvet_launcher.require_matching_torch(torch.__version__.partition("+")[0] + "+cpu")
    with pytest.raises(ImportError, match=r"but torch 2\.1\.0 is installed.*pip install"):
        torchvet_launcher.require_matching_torch("2.1.0")

"""What torcheck itself cannot do."""

import copy
import gc
import inspect
import io
import math
import pickle
import warnings
import weakref

import pytest
import torch
import torchvet
import torchvet.torcheck as torcheck
from torch import nn
from torch.testing._internal.two_tensor import TwoTensor
from torcheck_scenarios import train


def checked(**checks):
    layer = nn.Linear(3, 2)
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.01)
    torcheck.register(optimizer)
    torcheck.add_module(layer, **checks)
    return layer, optimizer


def test_no_tensor_is_copied():
    layer, optimizer = checked()
    with torch.profiler.profile(profile_memory=True) as profile:
        torcheck.add_module(layer, changing=False, check_nan=True, check_inf=True)
        optimizer.step()
    assert not [event for event in profile.events() if event.cpu_memory_usage > 0]


def test_dropped_models_are_freed():
    layer, optimizer = checked(changing=True, check_nan=True)
    train(layer, optimizer)
    references = [weakref.ref(held) for held in (layer, optimizer, layer.weight)]
    del layer, optimizer
    gc.collect()
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


@pytest.mark.parametrize("scheduler_first", [False, True])
def test_a_scheduler_may_come_before_or_after(scheduler_first):
    layer = nn.Linear(3, 2)
    optimizer = torch.optim.SGD(layer.parameters())
    if not scheduler_first:
        torcheck.register(optimizer)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1, gamma=0)
    if scheduler_first:
        torcheck.register(optimizer)
    torcheck.add_module_changing_check(layer)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        train(layer, optimizer)
        scheduler.step()
    with pytest.raises(RuntimeError, match="weight should change"):
        train(layer, optimizer)


def test_a_check_for_change_may_follow_another():
    layer, optimizer = checked(check_nan=True)
    train(layer, optimizer)
    torcheck.add_module_unchanging_check(layer)
    optimizer.zero_grad()
    optimizer.step()
    with pytest.raises(RuntimeError, match="weight should not change"):
        train(layer, optimizer)


def test_a_converted_model_is_compared_from_then_on():
    layer, optimizer = checked(changing=False)
    layer.double()
    optimizer.step()
    layer.bias.data += 1
    with pytest.raises(RuntimeError, match="training:\nbias should not change.$"):
        optimizer.step()


def saved_and_loaded(layer):
    file = io.BytesIO()
    torch.save(layer, file)
    assert b"torchvet" not in file.getvalue()
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize(
    "clone", [copy.deepcopy, saved_and_loaded, lambda layer: pickle.loads(pickle.dumps(layer))]
)
def test_a_copy_uses_its_own_weights_and_is_not_checked(clone):
    layer, _ = checked(check_nan=True)
    twin = clone(layer)
    twin.bias.data.fill_(math.nan)
    assert twin(torch.ones(3)).isnan().all()
    assert layer(torch.ones(3)).isfinite().all()


def test_forward_and_step_keep_their_signatures():
    layer, optimizer = checked(check_nan=True)
    assert list(inspect.signature(optimizer.step).parameters) == ["closure"]
    assert inspect.signature(layer.forward) == inspect.signature(nn.Linear(1, 1).forward)


def test_every_tensor_of_a_structured_output_is_checked():
    from transformers.modeling_outputs import CausalLMOutput

    layer, good, bad = nn.Identity(), torch.zeros(2), torch.tensor([math.nan])
    torcheck.add_module_nan_check(layer)
    for pack in (lambda t: (good, [None, t]), lambda t: CausalLMOutput(loss=good, logits=t)):
        layer(pack(good))
        with pytest.raises(RuntimeError, match="^Module's output contains NaN.$"):
            layer(pack(bad))
    with pytest.raises(TypeError, match="is a str with no tensor"):
        layer("text")


def test_wrapped_tensors_are_read_and_those_without_numbers_pass():
    layer = nn.Identity()
    torcheck.add_module(layer, output_range=(0, 1), negate_range=True)
    torch.vmap(layer)(torch.tensor([0.5, 2.0]))
    layer(torch.empty(2, device="meta"))
    torch.export.export(layer, (torch.zeros(2),))
    with pytest.raises(RuntimeError, match="shouldn't all"):
        torch.vmap(layer)(torch.zeros(2))
    with pytest.raises(RuntimeError, match="shouldn't all"):
        layer(TwoTensor(torch.zeros(2), torch.zeros(2)))


def test_sharded_parameters(monkeypatch):
    from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh

    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    try:
        weight = nn.Parameter(
            distribute_tensor(torch.ones(4), init_device_mesh("cpu", (1,)), [Shard(0)])
        )
        optimizer = torch.optim.SGD([weight])
        torcheck.register(optimizer)
        torcheck.add_tensor(weight, "w", changing=True, check_inf=True)
        weight.sum().backward()
        optimizer.step()
        weight.grad *= math.inf
        with pytest.raises(RuntimeError, match="training:\nw contains inf.$"):
            optimizer.step()
    finally:
        torch.distributed.destroy_process_group()


def test_compiled_models_are_checked(recwarn):
    layer, optimizer = checked(changing=True, check_nan=True)
    compiled = torch.compile(nn.Sequential(layer, nn.Tanh()), backend="eager")
    train(compiled, optimizer)
    step = torch.compile(lambda: optimizer.step(), backend="eager")
    step()
    optimizer.zero_grad()
    with pytest.raises(RuntimeError, match="weight should change"):
        step()
    assert not [warning for warning in recwarn if "_native" in str(warning.message)]
    with pytest.raises(RuntimeError, match="^Module's output contains NaN.$"):
        compiled(torch.full((5, 3), math.nan))


def test_torchvet_checks_a_model_that_has_these_checks():
    layer, _ = checked(changing=True, check_nan=True, output_range=(-1e9, 1e9))
    report = torchvet.check(layer, torch.ones(2, 3))
    assert (report.findings, report.notices) == ([], [])


def test_only_an_optimizer_can_be_registered():
    with pytest.raises(TypeError, match="takes an optimizer, not a Linear"):
        torcheck.register(nn.Linear(1, 1))

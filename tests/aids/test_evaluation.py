import pytest
import torch
import torchvet
from torch import nn


def modes(*models):
    return [module.training for model in models for module in model.modules()]


def mixed():
    model = nn.Sequential(nn.Sequential(nn.BatchNorm1d(2), nn.Dropout()), nn.Linear(2, 2))
    model[0].eval()
    model[0][1].train()
    return model


def test_a_block_runs_in_eval_and_inference_mode():
    model, other = mixed(), nn.Dropout().eval()
    before = modes(model, other)
    with torchvet.evaluation(model, other):
        assert not any(modes(model, other))
        assert model(torch.ones(3, 2)).is_inference()
    assert modes(model, other) == before
    assert model(torch.ones(3, 2)).requires_grad


@pytest.mark.parametrize("kind", [ValueError, KeyboardInterrupt, StopIteration])
def test_modes_return_after_an_exception(kind):
    model = mixed()
    before = modes(model)
    with pytest.raises(kind), torchvet.evaluation(model):
        model.train()
        raise kind
    assert modes(model) == before and torch.is_grad_enabled()


class Adapter(nn.Module):
    """Keeps its update merged into the weight while it is in eval mode."""

    def __init__(self):
        super().__init__()
        self.weight, self.merged = nn.Parameter(torch.zeros(1)), False

    def train(self, mode=True):
        super().train(mode)
        if self.merged == mode:
            self.weight.data, self.merged = self.weight.data + (-1 if mode else 1), not mode


@pytest.mark.parametrize("training", [False, True])
def test_a_shared_module_with_its_own_train(training):
    shared = Adapter()
    one, two = nn.Sequential(shared), nn.Sequential(shared)
    whole = nn.Sequential(one, two)
    shared.train(training)
    with torchvet.evaluation(shared, whole, two):
        assert shared.weight.item() == 1
    assert modes(whole) == [True, True, training, True]
    assert shared.weight.item() == (0 if training else 1) and not shared.weight.is_inference()


def test_modes_return_if_one_model_refuses():
    class Refuses(nn.Module):
        def train(self, mode=True):
            raise NotImplementedError

    model = mixed()
    before = modes(model)
    with pytest.raises(NotImplementedError), torchvet.evaluation(model, Refuses()):
        pytest.fail("the block ran")
    assert modes(model) == before


def test_it_decorates_functions_and_generators():
    model = nn.Dropout()

    @torchvet.evaluation(model)
    def state(depth):
        return state(depth - 1) if depth else (model.training, torch.is_inference_mode_enabled())

    @torchvet.evaluation(model)
    def states():
        while True:
            yield model.training, torch.is_inference_mode_enabled()

    assert state(2) == state(0) == (False, True) and state.__name__ == "state"
    stream = states()
    for _ in range(2):
        assert next(stream) == (False, True)
        assert model.training and torch.is_grad_enabled()


def test_one_object_can_be_nested_and_used_again():
    model = nn.Dropout()
    block = torchvet.evaluation(model)
    for _ in range(2):
        with block:
            with block:
                pass
            assert not model.training
        assert model.training


def test_torchscript():
    scripted = torch.jit.script(mixed())
    frozen = torch.jit.freeze(torch.jit.script(nn.Linear(2, 2).eval()))
    before = modes(scripted)
    with torchvet.evaluation(scripted, frozen):
        assert not any(modes(scripted))
    assert modes(scripted) == before


@pytest.mark.parametrize("wrong", [[nn.ReLU()], mixed, None])
def test_anything_but_modules_is_refused(wrong):
    with pytest.raises(torchvet.InputError, match=f"not a {type(wrong).__name__}"):
        torchvet.evaluation(wrong)

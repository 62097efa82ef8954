"""From its second step on, a watch on a device bounds sums and products in place of probing them."""

import linecache
import random

import pytest
import torch
import torch.nn.functional as F
import torchvet
from gpu_harness import DEVICE, needs_device
from torch import nn

pytestmark = needs_device

INFERRED = "its result was not probed"


class Formula(nn.Module):
    def __init__(self, formula):
        super().__init__()
        self.formula, self.scale = formula, nn.Parameter(torch.ones(4))

    def forward(self, x):
        return self.formula(x * self.scale)


def stopped_by(model, *batches):
    """The error of the last batch. The others are healthy."""
    optimizer = torch.optim.SGD(model.to(DEVICE).parameters(), lr=0)
    with pytest.raises(torchvet.NumericError) as raised, torchvet.watch(model, optimizer):
        for batch in batches:
            optimizer.zero_grad()
            model(batch.to(DEVICE)).sum().backward()
            optimizer.step()
    assert raised.value.step == len(batches)
    return raised.value


def line_of(error):
    return linecache.getline(error.finding.file, error.finding.line).strip()


def full(value):
    return torch.full((4, 4), value)


def cubic(x):
    shifted = x + 1
    cube = shifted**3
    return (cube - cube.t()).cos()


def test_an_overflow_is_inferred_only_after_a_healthy_step():
    probed = stopped_by(Formula(cubic), full(1e13))
    inferred = stopped_by(Formula(cubic), full(1.0), full(1e13))
    assert line_of(probed) == line_of(inferred) == "cube = shifted**3"
    assert INFERRED not in str(probed) and INFERRED in str(inferred)


def test_values_that_grow_towards_overflow_are_probed_again():
    error = stopped_by(Formula(cubic), full(1.0), full(1e11), full(1e13))
    assert line_of(error) == "cube = shifted**3" and INFERRED not in str(error)


def test_a_risky_operator_shows_its_operands_own_range():
    error = stopped_by(Formula(lambda x: (2 * x - 3).log()), full(2.0), full(1.0))
    assert "`log` got float32[4, 4] in -1" in str(error) and INFERRED not in str(error)


def test_an_overflow_that_could_have_happened_is_not_blamed_for_a_real_birth():
    def formula(x):
        product = x * x.flip(1)
        return product + (1 - x).sqrt()

    error = stopped_by(Formula(formula), full(0.5), torch.tensor([[1e30, 0, 0, 0]] * 4))
    assert error.operator == "sqrt"


def test_a_mask_keeps_what_it_reaches_probed():
    def formula(x):
        masked = x.masked_fill(x > 1.5, -torch.inf)
        weighted = masked * (3 - x.detach())
        return weighted.softmax(1)

    healthy, spoiling = (torch.tensor([[last, 1, 1, 1]] * 4) for last in (2.0, 3.0))
    error = stopped_by(Formula(formula), healthy, healthy, spoiling)
    assert error.operator == "mul" and INFERRED not in str(error)


STEPS = [
    lambda x: x + x,
    lambda x: torch.sub(x, -x, alpha=300),
    lambda x: 1 - x,
    lambda x: x * x,
    lambda x: x * -1000,
    lambda x: x.clone().mul_(70.0),
    lambda x: x / 0.001,
    lambda x: x**3,
    lambda x: F.gelu(x.abs()),
    lambda x: F.silu(x.abs()),
    lambda x: x.sum(1, keepdim=True).expand(4, 4),
    lambda x: x @ x,
    lambda x: F.linear(x, x, x[0]),
    lambda x: torch.addmm(x, x, x, beta=50, alpha=7),
    lambda x: torch.cat([x[2:], x[:2]]),
    lambda x: x.bfloat16().float(),
]


@pytest.mark.parametrize("seed", range(40))
def test_names_the_same_line_as_probes_where_all_elements_are_alike(seed):
    """The bounds are then reached, so one that is too low or too high names another line."""
    dice = random.Random(seed)
    chain = [*dice.choices(STEPS, k=3), lambda x: x * 1e4]

    def formula(x):
        for step in chain:
            x = step(x)
        return x

    while formula(full(value := 10 ** dice.uniform(4, 38))).isfinite().all():
        pass
    probed = stopped_by(Formula(formula), full(value))
    inferred = stopped_by(Formula(formula), full(0.25), full(value))
    assert line_of(inferred) == line_of(probed)


def test_infers_an_overflow_in_backward():
    def formula(x):
        tiny = x * 1e-30
        return (tiny * x.detach()) * x.detach()

    batches = full(1.0), full(1e20)
    probed, inferred = (stopped_by(Formula(formula), *some) for some in (batches[1:], batches))
    assert (line_of(inferred), inferred.operator) == (line_of(probed), "MulBackward0")
    assert INFERRED in str(inferred)


def test_float16_is_always_probed():
    error = stopped_by(Formula(lambda x: cubic(x.half()).float()), full(1.0), full(50.0))
    assert line_of(error) == "cube = shifted**3" and INFERRED not in str(error)

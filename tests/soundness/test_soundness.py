"""A quick, seeded part of `sweep.py`, and checks that its trials can fail at all."""

import math

import pytest
import torch
from analyser import Analyser, Range
from calls import Call
from graph_trials import judge, try_graph
from operator_trials import try_call, try_operator
from programs import Program
from samples import collect
from unary_trials import try_unary

pytestmark = pytest.mark.filterwarnings("ignore")

REMOVED = {"aten.cholesky", "aten.qr"} if torch.__version__ >= "2.14" else set()


@pytest.fixture(scope="module")
def analyser():
    with Analyser() as running:
        yield running


@pytest.fixture(scope="module")
def samples(analyser):
    return collect(analyser)


def assert_none(violations):
    assert not violations, "\n\n".join(violations[:5])


def test_table_models_enough_operators(analyser):
    assert len(analyser.operators) >= 400


def test_every_name_has_a_sample_and_holds_on_it(analyser, samples):
    tallies = {
        name: try_operator(analyser, name, samples.get(name, []), 20, seed=0, most_samples=8)
        for name in analyser.names
        if name not in REMOVED
    }
    assert [name for name, tally in tallies.items() if not tally.checked] == []
    assert_none([violation for tally in tallies.values() for violation in tally.violations])


def test_unary_operators_hold_on_every_16_bit_value(analyser, samples):
    tallies = [try_unary(analyser, *named, run_lengths=(37,)) for named in samples.items()]
    assert sum(tally.checked > 0 for tally in tallies) >= 100
    assert_none([violation for tally in tallies for violation in tally.violations])


def test_random_graphs_keep_to_what_was_proved(analyser):
    trials = [try_graph(analyser, seed) for seed in range(400)]
    assert sum(is_safe for _, is_safe in trials) >= 300
    assert_none([violation for tally, _ in trials for violation in tally.violations])


@pytest.mark.parametrize(
    ("op", "given", "claimed", "problem"),
    [
        ("exp", 2.0, 1.0, "outside"),
        ("log", -1.0, 1.0, "result 0 has nan"),
        ("bernoulli", 2.0, 0.5, "raises"),
    ],
)
def test_a_call_outside_its_claimed_range_is_a_violation(analyser, op, given, claimed, problem):
    overload = getattr(torch.ops.aten, op).default
    base, call = (Call.of(overload, torch.tensor([x])) for x in (claimed, given))
    tally = try_call(analyser, base, call, lambda _: Range(1, -1, claimed, claimed))
    assert problem in tally.violations[0]


def test_a_gradient_without_a_hazard_is_a_violation(analyser):
    # hypot(0, 0) is 0, which is within rounding of what the claimed denormals give.
    call = Call.of(torch.ops.aten.hypot.default, torch.zeros(1), torch.zeros(1))
    tally = try_call(analyser, call, call, lambda _: Range(1, -1, 1e-44, 1e-44))
    assert "gradient 0 is not finite" in tally.violations[0]


def test_a_graph_whose_fault_is_missed_is_a_violation(analyser):
    program = Program()
    program.outputs = [program("sqrt", program.source((2,), torch.float32, 0, 1, trains=True))]
    verdict = analyser.ask("graph", graph=program.text())
    assert verdict["faults"] == ["aten.sqrt"]
    missed = {**verdict, "faults": []}
    assert judge(program, missed, [torch.ones(2)]) == (None, None)
    assert judge(program, missed, [torch.zeros(2)]) == (
        "proved safe, but a gradient is not finite",
        None,
    )
    assert "outside" in judge(program, verdict, [torch.full((2,), math.inf)])[0]

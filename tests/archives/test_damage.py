"""The first few of the damaged archives that `./dev damage` checks by the thousand."""

import pytest
from damage import KINDS, fault_of, try_damaged
from small_archives import write_seeds


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeds")
    write_seeds(folder)
    return folder


@pytest.mark.parametrize("kind", KINDS)
def test_report_or_refusal(kind, seeds, tmp_path):
    statuses, faults = try_damaged(kind, 50, seeds, tmp_path)
    assert faults == {}
    assert statuses[2] > 0 and statuses[0] + statuses[1] > 0, "the damage is all of one sort"


def test_what_counts_as_a_fault():
    refused, segfault = 2 << 8, 11
    assert fault_of(refused, 100, "torchvet: m.pt: the file is cut off") is None
    assert fault_of(refused, 100, "torchvet: m.pt: torchvet failed (x); please report this")
    assert fault_of(refused, 600, "torchvet: m.pt: the file is cut off")
    assert fault_of(segfault, 100, "")
    assert fault_of(0, 100, "")

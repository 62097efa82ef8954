"""The first few of the damaged archives that `./dev damage` checks by the thousand, and
those that `./dev fuzz` has found."""

import json

import pytest
from archives import refusal, rewritten
from damage import KINDS, fault_of, try_damaged
from harness import check_file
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


def with_graph(path, change):
    def change_graph(name, data):
        if not name.endswith("models/model.json"):
            return data
        program = json.loads(data)
        change(program["graph_module"]["graph"])
        return json.dumps(program)

    return rewritten(path, change_graph)


@pytest.mark.parametrize("weight", [{"as_tensor": {"name": "p_norm_bias"}}, {"as_none": True}])
def test_convolution_without_a_kernel(weight, seeds, tmp_path):
    def replace_weight(graph):
        (call,) = (node for node in graph["nodes"] if "conv1d" in node["target"])
        call["inputs"][1]["arg"] = weight

    path = tmp_path / "model.pt2"
    path.write_bytes((seeds / "export" / "Layers.pt2").read_bytes())
    (notice,) = check_file(with_graph(path, replace_weight)).notices
    assert "the example does not run to its end" in notice


def test_damage_is_not_blamed_on_pytorch(seeds, tmp_path):
    path = tmp_path / "model.pt"
    path.write_bytes((seeds / "trace" / "Faulty.pt").read_bytes())
    line = refusal(rewritten(path, lambda _, data: data.replace(b"storage", b"stowage")))
    assert "(unknown PERSID key stowage)" in line

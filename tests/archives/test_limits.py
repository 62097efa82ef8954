"""Just within each limit of docs/limits.md a file is read, and past it the refusal says why."""

import json
import resource
import struct
import zipfile

import pytest
import torch
from archives import Net, refusal, rewritten, saved, with_example
from harness import check_file, torchvet

EXAMPLE = (torch.ones(3, 4),)


class Plain(Net):
    def forward(self, x):
        return self.fc(x)


def with_record(path, ending, change, **options):
    def change_one(name, data):
        return change(data) if name.endswith(ending) else data

    return rewritten(path, change_one, **options)


def scripted(body, folder):
    """An archive whose forward takes `x` and has these lines."""
    source = "def forward(x):\n" + "".join(f"  {line}\n" for line in body)
    torch.jit.CompilationUnit(source).forward.save(str(folder / "model.pt"))
    return folder / "model.pt"


PICKLES = {
    "a memo key of 4 billion": (b"Nr\xff\xff\xff\xff", "is damaged"),
    "a string of 4 GB": (b"X\xff\xff\xff\xff", "is damaged"),
    "an old string of 2 GB": (b"T\xff\xff\xff\x7f", "is damaged"),
    "another protocol": (b"\x80\x04N", "pickle_protocol=2"),
    "a tuple without a mark": (b"Nt", "is damaged"),
    "a call on an empty stack": (b"R", "is damaged"),
    "a million levels": (b"N" + b"\x85" * 1_000_000, "more than 1000 deep"),
    "levels that are filled last": (
        b"".join(b"]r" + struct.pack("<I", i) for i in range(2000))
        + b"".join(struct.pack("<cIcIc", b"j", i, b"j", i + 1, b"a") for i in range(1999)),
        "more than 1000 deep",
    ),
    "a list in itself": (b"]q\0h\0a", "holds itself"),
    "a pair of pairs, 50 times over": (b"N" + b"q\0h\0\x86" * 50, "repeat more than 4194304"),
}


@pytest.mark.parametrize("kind", PICKLES)
def test_pickle(kind, tmp_path):
    opcodes, reason = PICKLES[kind]
    model = saved(Plain(), EXAMPLE, "trace", tmp_path)
    _, example = with_example(tmp_path, EXAMPLE)

    def planted(path, ending):
        return with_record(path, ending, lambda _: b"\x80\x02" + opcodes + b".")

    assert reason in refusal(planted(model, "/data.pkl"))
    assert reason in refusal(model, "--example", planted(example, "/data.pkl"))
    if "repeat" not in reason:
        assert reason in refusal(planted(model, ".debug_pkl"))


def test_example_may_repeat_a_list(tmp_path):
    model = saved(Plain(), EXAMPLE, "script", tmp_path)
    example = {"x": EXAMPLE[0], "unused": [[0] * 300] * 300}
    assert check_file(model, *with_example(tmp_path, example)).rules == []


def test_nested_json(tmp_path):
    model = saved(Plain(), EXAMPLE, "export", tmp_path)

    def nested(depth):
        field = b'{"extra": ' + b"[" * depth + b"]" * depth + b", "
        return with_record(model, "models/model.json", lambda data: field + data[1:])

    assert check_file(nested(500)).rules == []
    assert "more than 512 deep" in refusal(nested(1_000_000))


@pytest.mark.parametrize(("form", "ending"), [("export", "/model.json"), ("script", "/data.pkl")])
def test_record_that_inflates(form, ending, tmp_path):
    model = saved(Plain(), EXAMPLE, form, tmp_path)
    path = tmp_path / "inflating.pt"
    with (
        zipfile.ZipFile(model) as old,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new,
    ):
        for name in old.namelist():
            with new.open(name, "w") as record:
                record.write(old.read(name))
                record.writelines([b" " * 2**20] * (256 if name.endswith(ending) else 0))
    assert "larger than 256 MB" in refusal(path)


def test_expanded_tensor(tmp_path):
    model = saved(Plain(), EXAMPLE, "script", tmp_path)
    within, past = (torch.ones(4).expand(rows, 4) for rows in (2**28, 2**28 + 1))
    assert check_file(model, "--static", *with_example(tmp_path, within)).rules == []
    assert "before expand()" in refusal(model, *with_example(tmp_path, past))


def test_dimensions(tmp_path):
    model = scripted(["return x.abs().log()"], tmp_path)
    within, past = (f"--input=x=float32{[1] * rank}" for rank in (64, 65))
    assert check_file(model, within).rules == ["range/missing-clamp"]
    assert "more than 64 dimensions" in refusal(model, past)


def test_sparse_index_outside_its_tensor(tmp_path):
    class Sparse(Net):
        def __init__(self):
            super().__init__()
            self.register_buffer("links", torch.eye(3).to_sparse())

        def forward(self, x):
            return self.links @ self.fc(x)

    def plant(_, data):
        return data.replace(struct.pack("<3q", 0, 1, 2), struct.pack("<3q", 0, 1, 2**40))

    model = saved(Sparse(), EXAMPLE, "script", tmp_path)
    assert check_file(model, *with_example(tmp_path, EXAMPLE)).notices == []
    assert "inconsistent with indices" in refusal(rewritten(model, plant))


def test_exported_loops_in_conditions(tmp_path):
    """Each loop's condition is lowered twice, so forty of them in each other would never end."""

    def loop_on(graph):
        subgraph = {"arg": {"as_graph": {"graph": graph}}}
        nothing = {"arg": {"as_tensors": []}}
        inputs = [subgraph, {"arg": {"as_graph": {"graph": empty}}}, nothing, nothing]
        target = "torch.ops.higher_order.while_loop"
        return {"target": target, "inputs": inputs, "outputs": [], "metadata": {}}

    empty = {"inputs": [], "outputs": [], "nodes": []}
    skipped = {"target": "torch.ops.aten._assert_tensor_metadata", "inputs": [], "outputs": []}
    graph = empty | {"outputs": [{"as_bool": False}], "nodes": [skipped] * 100}
    for _ in range(40):
        graph = graph | {"nodes": [loop_on(graph)]}

    def plant(data):
        program = json.loads(data)
        program["graph_module"]["graph"]["nodes"] += graph["nodes"]
        return json.dumps(program)

    model = saved(Plain(), EXAMPLE, "export", tmp_path)
    assert "more than 4000000 operations" in refusal(with_record(model, "/model.json", plant))


@pytest.mark.parametrize("use", ["c", "torch.stack(c[int(x.sum())][0])"])
def test_lists_of_lists(use, tmp_path):
    lines = [f"{new} = [{old} for _ in range(1000)]" for old, new in ("xa", "ab", "bc")]
    assert "elements of lists" in refusal(scripted([*lines, f"return {use}"], tmp_path))


def test_loop_that_fills_a_tensor(tmp_path):
    """Its last row is known to be written, after however many writes."""
    body = [
        "y = torch.zeros(1000, 3, 4)",
        "for row in range(1000):",
        "  y[row] = x.abs() + 1",
        "return y[999].log()",
    ]
    report = check_file(scripted(body, tmp_path), "--static", *with_example(tmp_path, EXAMPLE))
    assert [rule for rule in report.rules if not rule.startswith("device/")] == []


def test_rerun_within_ulimit(tmp_path):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))

    body = ["while bool(x.sum() > 0):", "  x = torch.cat([x, x])", "return x"]
    model, example = scripted(body, tmp_path), with_example(tmp_path, EXAMPLE)
    one_thread = {"OMP_NUM_THREADS": "1"}  # Each thread's stack counts.
    done = torchvet("check", model, *example, preexec_fn=limit_memory, env=one_thread)
    assert done.returncode == 0 and "can't allocate memory" in done.stdout

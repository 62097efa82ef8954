import argparse
import collections
import dataclasses
import math
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvet
from torch import nn


@pytest.fixture(autouse=True)
def switched_on(monkeypatch):
    monkeypatch.setattr(sys, "excepthook", sys.__excepthook__)
    monkeypatch.setattr(threading, "excepthook", threading.__excepthook__)
    torchvet.tracebacks()
    yield
    torchvet.tracebacks(False)


@pytest.fixture
def crash(capsys):
    def printed(function, *args, **kwargs):
        with pytest.raises(BaseException) as caught:  # noqa: B017
            function(*args, **kwargs)
        sys.excepthook(caught.type, caught.value, caught.tb.tb_next)
        return capsys.readouterr().err

    return printed


def fail(value=None):
    raise ValueError("stop")


def test_a_script_that_crashes(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import torch, torchvet\n"
        "torchvet.tracebacks()\n"
        "batch = torch.tensor([[1.5, float('nan'), -2]])\n"
        "torch.nn.Linear(4, 2)(batch)\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.count("Traceback") == 1
    assert [line.strip() for line in done.stderr.splitlines() if " = <" in line] == [
        "batch = <Tensor float32[1, 3] on cpu, in [-2, 1.5], 1 NaN>",
        "input = <Tensor float32[1, 3] on cpu, in [-2, 1.5], 1 NaN>",
        "self = <Linear in_features=4, out_features=2, bias=True>",
    ]
    assert done.stderr.endswith("shapes cannot be multiplied (1x3 and 4x2)\n")


def freed():
    tensor = torch.ones(99)
    tensor.untyped_storage().resize_(0)
    return tensor


def cycle():
    items = []
    items.append(items)
    return items


@dataclasses.dataclass
class Batch:
    image: object
    private: str = dataclasses.field(default="", repr=False)


class Endless:
    def __repr__(self):
        pytest.fail("called a foreign repr")

    def __getattr__(self, name):
        raise RuntimeError


ONE = "<Tensor int64[] on cpu, = 1>"
BRIEFS = [
    (lambda: torch.tensor([math.nan] * 2), "<Tensor float32[2] on cpu, 2 NaN>"),
    (
        lambda: torch.tensor([0, -math.inf]).half(),
        "<Tensor float16[2] on cpu, in [-inf, 0], 1 inf>",
    ),
    (lambda: torch.tensor([-1, 1234567]), "<Tensor int64[2] on cpu, in [-1, 1234567]>"),
    (lambda: torch.tensor([True, False]), "<Tensor bool[2] on cpu, in [0, 1]>"),
    (lambda: nn.Parameter(torch.ones(1)), "<Parameter float32[1] on cpu, = 1, requires grad>"),
    (lambda: torch.empty(0, 3), "<Tensor float32[0, 3] on cpu>"),
    (lambda: torch.empty(2, device="meta"), "<Tensor float32[2] on meta>"),
    (lambda: torch.eye(2).to_sparse(), "<Tensor float32[2, 2] on cpu, sparse_coo, in [1, 1]>"),
    (lambda: torch.eye(2).to_sparse_csr(), "<Tensor float32[2, 2] on cpu, sparse_csr, in [1, 1]>"),
    (
        lambda: torch.nested.nested_tensor([torch.ones(2), torch.zeros(1)], layout=torch.jagged),
        "<NestedTensor float32[nested] on cpu, jagged, in [0, 1]>",
    ),
    (freed, "<Tensor float32[99] on cpu, values unreadable>"),
    (nn.UninitializedParameter, "<UninitializedParameter>"),
    (lambda: {"a": [(torch.tensor(1),)]}, f"{{'a': [({ONE},)]}}"),
    (lambda: Batch(torch.tensor(1)), f"Batch(image={ONE})"),
    (lambda: collections.UserDict(ids=torch.tensor(1)), f"UserDict({{'ids': {ONE}}})"),
    (lambda: torch.tensor([1]).max(0), f"max([{ONE}, <Tensor int64[] on cpu, = 0>])"),
    (lambda: Batch.__new__(Batch), "<Batch>"),
    (lambda: list(range(10**5)), "[0, 1, 2, 3, 4, 5, ... 100000 in all]"),
    (lambda: "x" * 10**6, f"'{'x' * 80}'... 1000000 in all"),
    (cycle, "[[[<list>]]]"),
    (Endless, "<Endless>"),
    (lambda: (np.zeros((2, 3)), np.float32(0.5)), "(<ndarray float64[2, 3]>, 0.5)"),
    (lambda: [Path("a"), torch.Size([2]), None], "[PosixPath('a'), torch.Size([2]), None]"),
    (lambda: "\x1b[2J\n\u202eé", r"'\x1b[2J\n\u202eé'"),
    (type("\x1b[2J", (), {}), r"<\x1b[2J>"),
]


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize(("make", "brief"), BRIEFS, ids=range(len(BRIEFS)))
def test_values_in_brief(crash, make, brief):
    assert f"\n    value = {brief}\n" in crash(fail, make())


def test_secrets_are_hidden(crash, monkeypatch):
    monkeypatch.setenv("SERVICE_API_KEY", "made-up-0")

    def log_in(hf_token="made-up-1"):
        tokens, tokenizer_name, pad_token = torch.tensor(1), "bert", 7
        others = [
            argparse.Namespace(db_password="made-up-2"),
            {"Authorization": ["made-up-3"]},
            ["--token", "made-up-4", "--api-key=made-up-5"],
            "postgres://user:made-up-6@host",
            os.environ,
            os.environ["SERVICE_API_KEY"],
        ]
        fail([f"sent {hf_token}", tokens, tokenizer_name, pad_token, len(others)])

    printed = crash(log_in)
    assert "made-up" not in printed and "hf_token = <hidden>" in printed
    for shown in (f"tokens = {ONE}", "tokenizer_name = 'bert'", "pad_token = 7"):
        assert shown in printed


def test_chained_errors(crash):
    def chain(suppress):
        try:
            try:
                fail(111)
            except ValueError:
                fail(222)
        except ValueError as error:
            raise KeyError from (None if suppress else error)

    printed = crash(chain, False)
    order = ["value = 111", "During handling", "value = 222", "direct cause", "KeyError\n"]
    places = [printed.index(words) for words in order]
    assert places == sorted(places)
    assert "value =" not in crash(chain, True)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="needs exception groups")
def test_grouped_errors(crash):
    def group():
        try:
            fail(111)
        except ValueError as error:
            raise ExceptionGroup("all", [error]) from None  # noqa: F821

    assert "value = 111" in crash(group)


def test_endless_recursion_stays_short(crash):
    def again(tensor):
        again(tensor)

    assert len(crash(again, torch.ones(2)).splitlines()) < 30


def test_threads(capsys):
    thread = threading.Thread(target=fail, args=[torch.tensor(1)], name="loader")
    thread.start()
    thread.join()
    printed = capsys.readouterr().err
    assert printed.startswith("Exception in thread loader:\n") and f"value = {ONE}" in printed


def test_ctrl_c_is_left_alone(crash):
    def interrupt(value):
        raise KeyboardInterrupt

    printed = crash(interrupt, 1)
    assert "KeyboardInterrupt" in printed and "value = 1" not in printed


def test_it_is_undone_and_other_hooks_still_run(crash):
    torchvet.tracebacks()
    torchvet.tracebacks(False)
    assert (sys.excepthook, threading.excepthook) == (sys.__excepthook__, threading.__excepthook__)

    reported = []
    sys.excepthook = lambda *error: reported.append("earlier")
    torchvet.tracebacks()
    ours = sys.excepthook
    sys.excepthook = lambda *error: (reported.append("later"), ours(*error))
    assert "value = 1" in crash(fail, 1)
    torchvet.tracebacks(False)
    assert crash(fail, 1) == ""
    torchvet.tracebacks()
    assert crash(fail, 1).count("value = 1") == 1
    assert reported == ["later", "earlier"] * 3
    sys.excepthook = ours

"""Each model has a process of its own."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from harness import BIN, Report, save, torchvet
from review_harness import BLOCKED, LOG, MODEL
from torch import nn

TROUBLE = """
import ctypes, os, pathlib, signal, time


def crashes():
    ctypes.string_at(0)


def leaves():
    os._exit(0)


def is_killed():
    os.kill(os.getpid(), signal.SIGKILL)


def is_killed_once():
    if not os.path.exists("killed"):
        pathlib.Path("killed").touch()
        is_killed()
    return build()


def prints():
    os.write(1, b"noise")
    return build()


def waits():
    pathlib.Path("began").touch()
    while not os.path.exists("go"):
        time.sleep(0.02)
    return build()


def hangs():
    pathlib.Path("pid.tmp").write_text(str(os.getpid()))
    os.rename("pid.tmp", "pid")
    time.sleep(1000)
"""


class Noisy(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.fc = nn.Linear(width, width)

    def forward(self, x):
        return (nn.functional.dropout(self.fc(x)) + torch.randn_like(x)).sum().log()


class Endless(nn.Module):
    def forward(self, x):
        for _ in range(500):
            x = torch.tanh(x @ x)
        return x.log()


def targets_of(done):
    return [one["target"] for one in json.loads(done.stdout)["runs"][0]["properties"]["coverage"]]


def wait_until(condition):
    deadline = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


def test_models_together_give_what_they_give_one_by_one(project):
    # The largest is first, and is summed by several threads.
    for name, width in (("a", 512), ("b", 8), ("c", 16)):
        save(Noisy(width), (torch.randn(256, width),), "trace", project.root).rename(f"{name}.pt")

    def checked(*targets):
        report = project.check(*targets, "--witness-dir", "kept")
        return [(found, Path(found.witness).read_bytes()) for found in report.findings]

    alone = [result for name in "abc" for result in checked(f"{name}.pt")]
    assert len(alone) == 3
    assert checked("a.pt", "b.pt", "c.pt", "--jobs", "3") == alone


def test_a_folder_gives_its_models_in_order_and_reports_damaged_ones(project):
    whole = project.save("out/b.bin").read_bytes()
    project.save("out/a/deep.pt2", "export")
    for unread in ("out/.cache/net.pt", "out/env/net.pt"):
        project.write(unread, whole)
    project.write("out/env/pyvenv.cfg", "")
    project.write("out/notes.txt", "text")
    project.write("out/cut.pt", whole[:1000])
    project.write("out/lfs.pt2", "version https://git-lfs.github.com/spec/v1")
    torch.save(project.build()[0].state_dict(), "out/checkpoint.pt")
    torch.save(torch.ones(1), "out/old.pt", _use_new_zipfile_serialization=False)
    os.mkfifo("out/pipe.pt")
    Path("empty").mkdir()
    done = project.run("check", "out/", "empty", "./out/b.bin", "--format", "sarif")
    assert (done.returncode, targets_of(done)) == (2, ["out/a/deep.pt2", "out/b.bin"])
    failed = [line.split(": ")[1] for line in done.stderr.splitlines()]
    assert failed == ["out/cut.pt", "out/lfs.pt2", "empty"]


def test_a_model_that_ends_its_process_stops_no_other(project):
    project.write("model.py", MODEL + TROUBLE)
    project.save()
    names = "is_killed_once", "crashes", "leaves", "is_killed", "prints"
    done = project.run(
        "check", *(f"model.py:{n}" for n in names), "net.pt", "--format", "sarif", "-j2"
    )
    assert done.returncode == 2
    assert targets_of(done) == ["model.py:is_killed_once", "model.py:prints", "net.pt"]
    assert "model.py:crashes: checking it crashed (Segmentation fault)" in done.stderr
    assert "model.py:leaves: its process ended with status 0" in done.stderr
    assert "model.py:is_killed: it ran out of memory" in done.stderr


def test_files_of_one_name_do_not_meet(project):
    for folder, layer in (("one", "torch.log(x)"), ("two", "x")):
        project.write(f"{folder}/layers.py", MODEL.replace("torch.log(x)", layer))
        project.write(f"{folder}/train.py", "from layers import build")
    report = Report(
        project.run("check", "one/train.py:build", "two/train.py:build", "--format", "sarif")
    )
    assert sorted((found.file, found.rule) for found in report.findings) == [
        ("one/layers.py", BLOCKED),
        ("one/layers.py", LOG),
        ("two/layers.py", BLOCKED),
    ]


def test_an_archive_that_hangs_or_dies_in_libtorch_gives_status_2(project):
    project.save()
    save(Endless(), (torch.ones(2, 2),), "script", project.root).rename("slow.pt")
    slow = '[models."slow.pt"]\ninput.x = "float32[6000,6000]"\n'
    project.write("torchvet.toml", slow + "timeout = 1")
    done = project.run("check", "slow.pt", "net.pt", "--format", "sarif", "--jobs", "1")
    assert (done.returncode, targets_of(done)) == (2, ["net.pt"])
    assert "slow.pt: not done after 1 s" in done.stderr

    def limit_processor_time():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_CPU, (2, 100))

    project.write("torchvet.toml", slow)
    done = project.run("check", "slow.pt", preexec_fn=limit_processor_time)
    assert done.returncode == 2
    assert "slow.pt: checking it crashed (CPU time limit exceeded)" in done.stderr


def test_an_archive_that_needs_too_much_memory_stops_no_other(project):
    project.save("large.pt")
    project.save("small.pt")
    project.write("torchvet.toml", '[models."large.pt"]\ninput.x = "float32[2000000000,4]"')

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (16 << 30, 16 << 30))

    done = project.run("check", ".", "--format", "sarif", preexec_fn=limit_memory)
    assert (done.returncode, targets_of(done)) == (2, ["small.pt"])
    assert "large.pt: it ran out of memory" in done.stderr


def test_after_ctrl_c_nothing_starts_and_a_second_ends_the_workers(project):
    project.write("model.py", MODEL + TROUBLE)
    project.save()

    def start(*targets):
        return subprocess.Popen(
            [BIN / "torchvet", "check", *targets, "--jobs", "1"],
            env=os.environ | {"TORCHVET_PYTHON": sys.executable},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    with start("net.pt", "model.py:waits", "model.py:build") as command:
        wait_until(Path("began").exists)
        os.killpg(command.pid, signal.SIGINT)  # As a terminal does.
        Path("go").touch()
        report, complaints = command.communicate(timeout=100)
    assert command.returncode == 2
    assert report.startswith("net.pt\n")
    assert "the search was interrupted" in report.partition("model.py:waits\n")[2]
    assert "model.py:build: not checked, since the command was interrupted" in complaints

    with start("model.py:hangs") as command:
        wait_until(Path("pid").exists)
        wait_until(lambda: command.send_signal(signal.SIGINT) or command.poll() is not None)
    assert command.returncode == -signal.SIGINT
    wait_until(lambda: is_gone(Path("pid").read_text()))


@pytest.mark.parametrize("words", [["--help"], ["--version"], ["explain", "nan"], ["check", "-h"]])
def test_help_loads_no_libtorch(words):
    done = torchvet(*words, env=os.environ | {"LD_DEBUG": "libs"})
    assert (done.returncode, bool(done.stdout)) == (0, True)
    assert "libc.so" in done.stderr
    assert "libtorch" not in done.stderr

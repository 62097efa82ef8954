"""A watch under DDP and FSDP2, with two gloo processes on loopback."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    done = subprocess.run(
        [*command, Path(__file__).with_name("job.py"), folder],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in (0, 1)]


@pytest.mark.parametrize("how", ["ddp", "fsdp"])
@pytest.mark.parametrize(
    ("fault", "line"), [("forward", "root = x.sqrt()"), ("backward", "sum(1).sqrt()")]
)
def test_all_ranks_stop_with_one_report(ranks, how, fault, line):
    first, second = (rank[f"{how} {fault}"] for rank in ranks)
    assert first["error"] == second["error"]
    assert line in first["error"] and "in step 3, on rank 1" in first["error"]
    assert (first["rank"], first["step"]) == (1, 3)
    assert first["intact"] and second["intact"]


@pytest.mark.parametrize("how", ["ddp", "fsdp"])
def test_a_parameter_is_stuck_only_if_all_its_shards_are(ranks, how):
    results = [rank[f"{how} healthy"] for rank in ranks]
    assert [one["error"] for one in results] == [None, None]
    assert [one["stuck"] for one in results] == [[["flat"]]] * 2
    assert [one["warnings"] for one in results] == [1, 0]


def test_a_watch_on_one_rank_leaves_the_job_running(ranks):
    assert ranks[0]["one watcher"] == {"error": None, "warnings": 1, "stuck": [["flat"]]}


def test_ranks_that_join_may_take_different_numbers_of_steps(ranks):
    assert [rank["uneven_batches"] for rank in ranks] == [{"steps": 2}, {"steps": 4}]


@pytest.mark.parametrize(
    ("scenario", "said"),
    [("skipped_steps", "sum(1).sqrt()"), ("fault_after_the_last_step", "outside its range")],
)
def test_ranks_agree_without_a_step(ranks, scenario, said):
    first, second = (rank[scenario] for rank in ranks)
    assert first == second and first["rank"] == 1 and said in first["error"]

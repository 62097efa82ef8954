"""One rank of the job that test_distributed.py starts. It writes what each scenario raised."""

import gc
import json
import sys
import warnings
from pathlib import Path

import torch
import torch.distributed as dist
import torchvet
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(4, 4, bias=False)
        self.table = nn.Embedding(4, 4)  # Only rank 0's rows get a gradient.
        self.scale = nn.Parameter(torch.ones(1))  # Rank 1's shard of it is empty.
        self.flat = nn.Parameter(torch.ones(4))

    def forward(self, x):
        root = x.sqrt()
        length = self.body(root).square().sum(1).sqrt()
        return self.scale * length.mean() + (self.table.weight[0] + self.flat.round()).sum()


def wrapped(how):
    torch.manual_seed(0)
    model = Net()
    if how == "ddp":
        return DistributedDataParallel(model)
    mesh = init_device_mesh("cpu", (2,))
    fully_shard(model.body, mesh=mesh)
    return fully_shard(model, mesh=mesh)


def shards(model):
    return [getattr(p, "_local_tensor", p).detach().clone() for p in model.parameters()]


def run(how, bad_value, watchers=(0, 1)):
    model = wrapped(how)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    watch = torchvet.watch(model, optimizer, patience=3) if dist.get_rank() in watchers else None
    result = {"error": None}
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", torchvet.TrainingWarning)
        try:
            for step in range(1, 6):
                is_bad = step == 3 and dist.get_rank() == 1 and bad_value is not None
                before = shards(model)
                optimizer.zero_grad()
                model(torch.full((2, 4), bad_value if is_bad else 1.0)).backward()
                optimizer.step()
        except torchvet.NumericError as error:
            result = {"error": str(error), "rank": error.rank, "step": error.step}
            result["intact"] = all(map(torch.equal, shards(model), before))
    result["warnings"] = sum(one.category is torchvet.TrainingWarning for one in warned)
    if watch:
        watch.close()
        result["stuck"] = [f.tensors for f in watch.findings if f.rule.startswith("gradient/")]
    return result


def outcome_of(scenario):
    model = wrapped("ddp")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    def step(value=1.0, scaler=None):
        scaler = scaler or torch.amp.GradScaler("cpu", enabled=False)
        optimizer.zero_grad()
        scaler.scale(model(torch.full((2, 4), value))).backward()
        scaler.step(optimizer)
        scaler.update()

    if dist.get_rank() == 0:  # A watch that never sees a step must not confuse the next one.
        torchvet.watch(model, optimizer).close()
    try:
        with torchvet.watch(model, optimizer, patience=100, output_range=(-99, 99)) as watch:
            scenario(model, step)
    except torchvet.NumericError as error:
        return {"error": str(error), "rank": error.rank}
    return {"steps": watch.steps}


def uneven_batches(model, step):
    with model.join():
        for _ in range(2 + 2 * dist.get_rank()):
            step()


def skipped_steps(model, step):
    scaler = torch.amp.GradScaler("cpu")
    for _ in range(50):
        step(0.0 if dist.get_rank() == 1 else 1.0, scaler)


def fault_after_the_last_step(model, step):
    step()
    with torch.no_grad():
        model(torch.full((2, 4), 1e12 if dist.get_rank() == 1 else 1.0))


def main():
    dist.init_process_group("gloo")
    results = {
        f"{how} {fault}": run(how, value)
        for how in ("ddp", "fsdp")
        for fault, value in (("healthy", None), ("forward", -1.0), ("backward", 0.0))
    }
    results["one watcher"] = run("ddp", None, watchers=(0,))
    for scenario in (uneven_batches, skipped_steps, fault_after_the_last_step):
        results[scenario.__name__] = outcome_of(scenario)
    Path(sys.argv[1], f"{dist.get_rank()}.json").write_text(json.dumps(results))
    gc.collect()  # The wrappers hold the group, which should not end with the interpreter.
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

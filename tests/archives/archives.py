"""Compares torchvet's rerun of an archive with stock PyTorch's, and edits archives."""

import copy
import subprocess
import zipfile

import torch
from harness import BIN, save, torchvet
from torch import nn
from torch.utils._pytree import tree_leaves

SEED = 7
# Relative to a tensor's largest element. A probe can change the order in which gradients add up.
TOLERANCE = 1e-5


class Net(nn.Module):
    """A base for the tests' models, so that each has something to train."""

    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)


def load(path):
    return torch.export.load(path).module() if path.suffix == ".pt2" else torch.jit.load(path)


def assert_close(ours, stock, what):
    assert (ours is None) == (stock is None), what
    if ours is None:
        return
    scale = stock.detach().to_dense().abs().nan_to_num(0, 0, 0).max() if stock.numel() else 0
    torch.testing.assert_close(
        ours,
        stock,
        rtol=0,
        atol=TOLERANCE * float(scale),
        equal_nan=True,
        msg=lambda text: f"{what}: {text}",
    )


def assert_equivalent(path, example, reference=None):
    """`example` is a tuple of arguments or a dict of keywords. `reference` defaults to the archive
    as stock PyTorch loads it."""
    given, result = path.with_name("example.pt"), path.with_name("result.pt")
    torch.save(example, given)
    command = [BIN / "rerun", path, given, str(SEED), result]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    outputs, grad_outputs, gradients = torch.load(result, weights_only=False)

    model = load(path) if reference is None else copy.deepcopy(reference)
    example = copy.deepcopy(example)
    torch.manual_seed(SEED)
    with torch.jit.optimized_execution(False):
        returned = model(**example) if isinstance(example, dict) else model(*example)
    expected = [leaf for leaf in tree_leaves(returned) if isinstance(leaf, torch.Tensor)]
    assert len(outputs) == len(expected) > 0
    for index, (ours, stock) in enumerate(zip(outputs, expected, strict=True)):
        assert_close(ours, stock, f"output {index}")

    roots = [output for output in expected if output.requires_grad]
    assert len(roots) == len(grad_outputs)
    torch.autograd.backward(roots, grad_outputs)
    trainable = {n: p for n, p in model.named_parameters(remove_duplicate=False) if p.requires_grad}
    assert {name for names, _ in gradients for name in names} == set(trainable)
    for names, ours in gradients:
        # A loaded .pt2 may hold a tied weight as two parameters on one storage.
        parts = [p.grad for p in {trainable[name] for name in names} if p.grad is not None]
        assert_close(ours, sum(parts[1:], parts[0]) if parts else None, names[0])


def saved(model, example, form, folder, **export_options):
    """Saves a copy, since tracing runs the model and may change its state or its inputs."""
    return save(copy.deepcopy(model), copy.deepcopy(example), form, folder, **export_options)


def with_example(folder, example):
    torch.save(example, folder / "example.pt")
    return "--example", folder / "example.pt"


def ir_of(path, *options):
    done = torchvet("inspect", "--ir", path, *options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def refusal(*arguments):
    """The one line with which `torchvet check` gives up."""
    done = torchvet("check", *arguments)
    assert (done.returncode, done.stdout) == (2, ""), done.stdout + done.stderr
    (line,) = done.stderr.splitlines()
    assert "; " in line, "it names no next step"
    assert "please report this" not in line
    return line


def rewritten(path, change, compression=zipfile.ZIP_STORED):
    """A copy of a zip file with `change(name, data)` applied to each record."""
    target = path.with_stem(path.stem + "-rewritten")
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(target, "w", compression) as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return target

"""Small archives of each kind: seeds for fuzzing and damage, and samples of each torch version."""

import sys
import zipfile
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path

import torch
from harness import FORMS, ROOT, save
from torch import Tensor, nn
from torch.nn import functional as F


class Faulty(nn.Module):
    """One fault of each family."""

    def __init__(self):
        super().__init__()
        self.fc, self.back, self.unused = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 2)
        self.back.weight = self.fc.weight
        self.shift = torch.ones(4)

    def forward(self, x):
        return self.back(self.fc(x) + self.shift).relu().log()


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv1d(3, 2, 3, padding=1), nn.BatchNorm1d(2)
        self.embed = nn.Embedding(5, 4)
        self.register_buffer("mask", torch.ones(2, 2).triu(1).bool())

    def forward(self, x, label):
        x = self.norm(self.conv(x.unsqueeze(0)))[0] + self.embed(label)
        a, b = x.split(2, dim=1)
        scores = (a @ b.t()).masked_fill(self.mask, float("-inf")).softmax(-1)
        y = torch.cat([scores, a - a.amax(1, keepdim=True)], 1)
        y[:, 0] = torch.where(y[:, 1] > 0, y[:, 1], 1.0).sqrt()
        with torch.no_grad():
            scale = y.std(0).clamp(min=1e-3)
        return F.cross_entropy(F.layer_norm(y / scale, [4]).exp().cumsum(1), label)


class Scripted(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(4))
        self.sizes, self.named, self.calls = [1, 2], {"a": torch.ones(4)}, 0

    def forward(self, x: Tensor, steps: int = 2, bias: Tensor | None = None):
        self.calls += 1
        kept: list[Tensor] = []
        for step in range(steps):
            kept.append(x * self.weight + self.sizes[step])
        while x.sum() > 100:
            x = x / 2
        if bias is not None or x.mean() > 0:
            x = x.sqrt()
        return torch.stack(kept).log(), {"x": x + self.named["a"]}


class Branching(nn.Module):
    def forward(self, x, batch):
        y = torch.cond(x.sum() > 0, torch.sqrt, torch.neg, (x,))
        _, y = torch.while_loop(
            lambda i, y: i < 3, lambda i, y: (i + 1, y / 2), (torch.tensor(0), y)
        )
        with torch.autocast("cpu"):
            return y[batch["keep"]].reshape(-1, x.shape[0] // x.shape[0]).mean()


@dataclass
class Batch:
    x: Tensor
    size: torch.Size


def without_paths(path):
    """Blanks the folders of this machine, letter for letter, and has torch zip the file again."""
    with zipfile.ZipFile(path) as old:
        records = {name.split("/", 1)[1]: old.read(name) for name in old.namelist()}
    writer = torch._C.PyTorchFileWriter(str(path))
    for name, data in records.items():
        for folder in (Path(torch.__file__).parents[1], ROOT):
            spelled = bytes(folder.resolve())
            data = data.replace(spelled, b"/".ljust(len(spelled), b"_"))
        writer.write_record(name, data, len(data))
    writer.write_end_of_file()


def write_faulty(folder):
    """`Faulty` in each form, and its example."""
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    example = (torch.randn(3, 4),)
    torch.save(example, folder / "example.pt")
    for form in FORMS:
        without_paths(save(Faulty(), example, form, folder))


def write_seeds(folder):
    """Fills a folder for each form, and one with examples that fit `Faulty`."""
    torch.manual_seed(0)
    x, label = torch.randn(3, 4), torch.tensor([1, 3])
    rows = torch.export.Dim("rows")
    models = [(Faulty, (x,), FORMS, {}), (Layers, (x, label), FORMS, {})]
    models.append((Scripted, (x,), ["script"], {}))
    dynamic = {"dynamic_shapes": ({0: rows}, {"keep": {0: rows}})}
    models.append((Branching, (x, {"keep": x[:, 0] > 0}), ["export"], dynamic))
    for kind in (*FORMS, "example"):
        (folder / kind).mkdir(parents=True, exist_ok=True)
    for model, example, forms, options in models:
        for form in forms:
            path = save(model(), example, form, folder / form, **options)
            without_paths(path.replace(path.with_stem(model.__name__)))

    others = [1, 2.5, None, True, "text", x.half().t(), label.expand(2, 2)]
    examples = {
        "tensor": x,
        "tuple": (x,),
        "by_name": {"x": x, "label": label, "rest": others},
        "ordered": OrderedDict(x=nn.Parameter(x)),
        "dataclass": Batch(x, x.shape),
    }
    for name, example in examples.items():
        torch.save(example, folder / "example" / f"{name}.pt")


if __name__ == "__main__":
    job, folder = sys.argv[1:]
    if job == "seeds":
        write_seeds(Path(folder))
    else:
        write_faulty(Path(folder) / "torch_{}_{}".format(*torch.__version__.split(".")))

"""What only torch.export archives have."""

import dataclasses
from pathlib import Path

import pytest
import torch
from archives import Net, assert_equivalent, ir_of, refusal, saved, with_example
from harness import check_file
from torch import nn
from torch._higher_order_ops.while_loop import while_loop
from torch.export import Dim


def assert_clean(path, *options):
    report = check_file(path, *options)
    assert ([f.message for f in report.findings], report.notices) == ([], [])
    assert report.coverage["unmodelledOperators"] == []


class Keywords(Net):
    def forward(self, x, *, scale, mask=None, mode="sum"):
        y = self.fc(x) * scale * mask
        return {"loss": y.sum() if mode == "sum" else y.mean(), "extra": (y, None, 3)}


def test_keywords(tmp_path):
    x, keywords = torch.randn(3, 4), {"mode": "mean", "mask": torch.ones(3, 1), "scale": 2.5}
    path = saved(Keywords(), (x,), "export", tmp_path, kwargs=keywords)
    assert_clean(path, "--range", "mask=0:1")
    model = torch.export.load(path).module()
    assert_equivalent(path, {"x": x} | keywords, Positional(model))
    other = {"x": x} | keywords | {"scale": 3.0}
    assert "`scale`" in refusal(path, *with_example(tmp_path, other))


class Positional(nn.Module):
    """A loaded program takes by position what it was given by position."""

    def __init__(self, program):
        super().__init__()
        self.fc, self.run = program.fc, [program]

    def forward(self, x, **keywords):
        return self.run[0](x, **keywords)


@dataclasses.dataclass
class Batch:
    image: torch.Tensor
    weight: torch.Tensor


torch.export.register_dataclass(Batch, serialized_type_name="tests.Batch")


class TakesDataclass(Net):
    def forward(self, batch):
        return self.fc(batch.image) * batch.weight.log()


def test_dataclass_input(tmp_path):
    example = (Batch(torch.randn(3, 4), torch.full((3, 1), 3.0)),)
    model = TakesDataclass()
    path = saved(model, example, "export", tmp_path)
    assert "[0, 30]" in ir_of(path)
    assert_clean(path, "--range", "batch.weight=1:2")
    assert_equivalent(path, example, model)


class Sizes(Net):
    def forward(self, x, y):
        n = x.size(0)
        z = self.fc(torch.cat([x, y])).view(2 * n, 2, 2)[: (n + 1) // 2 + n % 2]
        positions = torch.arange(torch.sym_max(n, 3)).sum()
        return z / n**0.5 + positions * (n / 2) + (n << 1)


def save_sizes(folder):
    rows = Dim("rows", min=3, max=16)
    example = (torch.randn(4, 4), torch.randn(4, 4))
    return saved(Sizes(), example, "export", folder, dynamic_shapes=({0: rows}, {0: rows}))


def test_dynamic_shapes(tmp_path):
    path = save_sizes(tmp_path)
    assert_clean(path, "--ignore", "device")
    assert_equivalent(path, (torch.randn(7, 4), torch.randn(7, 4)))
    assert "float32[5, 2, 2]" in ir_of(path, "--input=x=float32[7,4]", "--input=y=float32[7,4]")


@pytest.mark.parametrize(("x", "y", "cause"), [(17, 17, "3 to 16"), (5, 6, "do not fit")])
def test_sizes_outside_the_exported_ones(x, y, cause, tmp_path):
    example = with_example(tmp_path, (torch.randn(x, 4), torch.randn(y, 4)))
    assert cause in refusal(save_sizes(tmp_path), *example)


class Sum(Net):
    def forward(self, x, y):
        return self.fc(x + y)


def test_sizes_that_were_exported_as_equal(tmp_path):
    example, rows = (torch.randn(3, 4), torch.randn(3, 4)), {0: Dim("rows")}
    path = saved(Sum(), example, "export", tmp_path, dynamic_shapes=(rows, rows))
    assert "the size in `x`" in refusal(path, "--input=x=float32[5,4]", "--input=y=float32[1,4]")


class TakesInteger(Net):
    def forward(self, x, count):
        return self.fc(x).repeat(count, 1)


def test_dynamic_integer(tmp_path):
    x = torch.randn(3, 4)
    path = saved(TakesInteger(), (x, 2), "export", tmp_path, dynamic_shapes=(None, Dim.DYNAMIC))
    assert_equivalent(path, (x, 5))


class DataDependent(Net):
    def forward(self, x):
        y = self.fc(x)
        kept = y[x[:, 0] > 0]
        count = (x > 0).sum().item()
        torch._check(count >= 0)
        return kept.sum(0) * kept.size(0), y.new_ones(count + 1), x.nonzero(), y * x.max().item()


class Cond(Net):
    def forward(self, x):
        y = self.fc(x)
        a, b = torch.cond(x.sum() > 0, lambda y: (y.sin(), y + 1), lambda y: (y.cos(), y * 2), (y,))
        return torch.cond(x.max() > 1, lambda: a * b, lambda: self.fc(a))


class WhileLoop(Net):
    def forward(self, x):
        def body(i, y):
            return i + 1, (y * x).tanh()

        return while_loop(lambda i, y: i < (x > 0).sum(), body, (torch.tensor(0), self.fc(x)))[1]


@pytest.mark.parametrize("model", [DataDependent, Cond])
def test_paths_chosen_by_the_data(model, tmp_path):
    x = torch.randn(3, 4)
    path = saved(model(), (x,), "export", tmp_path)
    assert_equivalent(path, (x.abs(),))
    assert_equivalent(path, (-x.abs(),))
    assert_clean(path, "--ignore", "device")


class PythonLoop(Net):
    def forward(self, x):
        y = self.fc(x)
        for _ in range((x > 0).sum()):
            y = (y * x).tanh()
        return y


def test_while_loop(tmp_path):
    # PyTorch's own `while_loop` is no reference: its backward runs the body even after no trips.
    model, reference, x = WhileLoop(), PythonLoop(), torch.randn(3, 4)
    reference.fc = model.fc
    path = saved(model, (x,), "export", tmp_path)
    assert_equivalent(path, (x.abs(),))
    assert_equivalent(path, (-x.abs(),), reference)
    assert_clean(path, "--ignore", "device")


class FaultInCond(Net):
    def forward(self, x):
        y = self.fc(x).relu()
        return torch.cond(x.sum() > 0, lambda: y + 1, lambda: y.log())  # fault


class EmptyMean(Net):
    def forward(self, x):
        return self.fc(x)[x[:, 0] > 0].mean()  # fault


@pytest.mark.parametrize("model", [FaultInCond, EmptyMean])
def test_fault_on_another_path(model, tmp_path):
    (finding,) = check_file(saved(model(), (torch.rand(3, 4),), "export", tmp_path)).findings
    assert finding.verdict == "confirmed"
    assert finding.source.endswith("# fault")


class Stateful(Net):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(4)
        self.register_buffer("level", torch.ones(4))
        self.register_buffer("shift", torch.ones(4), persistent=False)

    def forward(self, x):
        y = self.norm(self.fc(x * 2) + self.shift).softmax(1)
        y = y * torch.tensor([1.0, 2, 3, 4])
        self.level.mul_(x.abs().mean(0))
        x.add_(1)
        return y * self.level.clone().log()  # fault


@pytest.mark.parametrize("how", ["strict", "decomposed", "functional"])
def test_other_export_modes(how, tmp_path):
    example, path = (torch.randn(3, 4),), tmp_path / "model.pt2"
    model = Stateful()
    program = torch.export.export(model, example, strict=how == "strict")
    if how != "strict":
        program = program.run_decompositions({} if how == "functional" else None)
    torch.export.save(program, path)
    assert_equivalent(path, example, model)
    assert "ir.store" in ir_of(path)
    report = check_file(path, "--static")
    assert [f.source.endswith("# fault") for f in report.findings] == [True]
    assert report.coverage["unmodelledOperators"] == []


class Untrained(Net):
    def __init__(self):
        super().__init__()
        self.unused, self.back = nn.Linear(4, 5, bias=False), nn.Linear(4, 4)
        self.back.weight = self.fc.weight

    def forward(self, x):
        return self.back(self.fc(x)).softmax(1).log()


def assert_finds_untrained(report):
    found = {finding.rule: finding for finding in report.findings}
    assert set(found) == {"gradient/unused-parameter", "range/missing-clamp"}
    assert found["gradient/unused-parameter"].names == {"unused.weight"}
    return found["range/missing-clamp"]


def test_weights_on_the_meta_device(tmp_path):
    with torch.device("meta"):
        model, example = Untrained(), (torch.randn(3, 4),)
    report = check_file(saved(model, example, "export", tmp_path))
    assert assert_finds_untrained(report).verdict == "possible"
    assert "no data" in report.notices[0]


@pytest.mark.parametrize(("name", "verdict"), [("cpu", "confirmed"), ("meta", "possible")])
def test_layout_of_torch_2_8(name, verdict):
    report = check_file(Path(__file__).with_name("torch_2_8") / f"{name}.pt2")
    assert assert_finds_untrained(report).verdict == verdict

"""What TorchScript code can do that a trace cannot. Each model runs on inputs that take each of its
paths, is checked without findings, and is also read with no example at all."""

import enum
import math
from typing import NamedTuple

import pytest
import torch
import torch.nn.functional as F
from archives import Net, assert_equivalent, ir_of, saved, with_example
from harness import check, check_file
from torch import Tensor, nn


class Branch(Net):
    def forward(self, x):
        y = self.fc(x)
        if x.sum() > 0:
            y = y.tanh()
        elif x.min() < -50:
            y = y[:, :2]
        else:
            y = y * 2
        return y


class While(Net):
    def forward(self, x):
        y, steps = self.fc(x), 0
        while x.abs().max() > 0.1:
            x, y, steps = x / 2, self.fc(y).tanh(), steps + 1
        return y * steps


class BreakAndContinue(Net):
    def forward(self, x):
        y = self.fc(x)
        for i in range(6):
            if x[0, 0] * i > 1:
                break
            if i % 2 == 0:
                continue
            y = self.fc(y).tanh()
        return y


class EarlyReturn(Net):
    def forward(self, x):
        y = self.fc(x)
        if x.sum() > 0:
            return y, y.relu()
        for i in range(3):
            if x[i].mean() < -0.5:
                return y[i], y * i
        return y.sin(), y.cos()


class LongLoop(Net):
    def forward(self, x):
        y = self.fc(x)
        for i in range(1500):
            y = (y + x * (i % 3)).tanh()
        return y


class LongWhile(Net):
    def forward(self, x):
        y, i = self.fc(x), 0
        while i < 1030:
            i += 1
        return y * i


class NestedOpenLoops(Net):
    def forward(self, x):
        y = self.fc(x)
        for i in range(int((x > 0).sum())):
            for j in range(1, i, 3):
                y = (y * j).sin()
        return y


class GrowingTensor(Net):
    def forward(self, x):
        y = self.fc(x)
        for _ in range(int(x.argmax()) % 3 + 1):
            y = torch.cat([y, self.fc(y[-1:])])
        return y.view(y.size(0) * 2, -1)


class ListInLoop(Net):
    def forward(self, x):
        parts = [self.fc(x)]
        for _ in range(int((x > 0).sum()) % 4 + 1):
            parts.append(parts[-1].tanh() * len(parts))
        return torch.stack(parts), parts


class ListInBranch(Net):
    def forward(self, x):
        parts = [self.fc(x), x]
        alias = parts
        if x.sum() > 0:
            parts[0] = parts[0].sin()
            parts += [x * 2]
        else:
            parts.insert(0, parts.pop() * 3)
            parts.reverse()
        return torch.cat(alias[:3]) * len(alias)


class ListOfOneTrip(Net):
    def forward(self, x):
        y = self.fc(x)
        for i in range(int(x.argmax()) % 3 + 1):
            parts = [y]
            if x[i].sum() > 0:
                parts.append(y.sin())
            y = torch.stack(parts).sum(0)
        return y


class NumberLists(Net):
    def forward(self, x):
        counts: list[int] = []
        for row in x:
            if row.sum() > 0:
                counts.append(int(row.argmax()))
        counts.extend([2, 1])
        counts.sort()
        values: list[float] = x[0].tolist()
        scale = torch.tensor(counts).cumsum(0).sum() + max(values) + sum(counts)
        return self.fc(x) * scale * counts[0] + torch.tensor([values, values, values])


class TupleInLoop(Net):
    def __init__(self):
        super().__init__()
        self.cell = nn.LSTMCell(4, 4)

    def forward(self, x):
        state = (self.fc(x), torch.zeros_like(x))
        for _ in range(int(x.argmax()) % 3 + 1):
            state = self.cell(x, state)
        return state


class Pair(NamedTuple):
    value: Tensor
    scale: float


class NamedTuples(Net):
    def forward(self, x):
        pair = Pair(self.fc(x), 2.0) if x.sum() > 0 else Pair(self.fc(-x), 0.5)
        for _ in range(int(x.argmax()) % 2 + 1):
            pair = Pair(pair.value.tanh(), pair.scale + 1)
        return pair.value * pair.scale, (pair.value, x, x)[:2]


class Dicts(Net):
    def forward(self, x):
        out = {"a": self.fc(x)}
        if x.sum() > 0:
            out["b"] = out["a"].sin()
        total = out.get("b", x)
        for key, value in out.items():
            total = total + value * len(key)
        if "b" in out:
            del out["a"]
        out[f"total{int(x.argmax())}"] = total
        return out


class Optionals(Net):
    def forward(self, x, mask: Tensor | None = None, scale: float = 2.0):
        best: Tensor | None = None
        for i in range(int(x.argmax()) % 3):
            best = self.fc(x) if best is None else best.tanh() * i
        if best is None:
            best = self.fc(-x)
        return best * scale if mask is None else best * mask


class Unions(Net):
    def forward(self, x):
        shift: int | Tensor = 3
        if x.sum() > 0:
            shift = x.cos()
        return self.fc(x) + shift if isinstance(shift, Tensor) else self.fc(x) * shift


class Attributes(Net):
    last: Tensor | None

    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros(4))
        self.calls, self.last = 0, None

    def forward(self, x):
        self.calls += 1
        if x.sum() > 0:
            self.mean = 0.5 * self.mean + x.mean(0)
            self.calls += 2
            self.last = x
        last = self.last
        y = self.fc(x - self.mean) * self.calls
        return y if last is None else y + last


class WritesInBlocks(Net):
    def forward(self, x):
        y = self.fc(x).clone()
        row = y[0]
        if x.sum() > 0:
            row.mul_(2)
        for i in range(int(x.argmax()) % 3 + 1):
            y[i, 1:] += x[i, :3]
        return y, row


class Mode(enum.Enum):
    SIN = 1
    COS = 2


class Scaler:
    def __init__(self, factor: float):
        self.factor = factor

    def apply(self, x: Tensor) -> Tensor:
        self.factor += 1
        return x * self.factor


class ClassesAndEnums(Net):
    def __init__(self):
        super().__init__()
        self.mode = Mode.COS

    def forward(self, x):
        scaler, y = Scaler(2.0), self.fc(x)
        if x.sum() > 0:
            y = scaler.apply(y)
        y = scaler.apply(y) * self.mode.value
        return y.sin() if self.mode == Mode.SIN else y.cos()


class Containers(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(2))
        self.heads = nn.ModuleDict({"a": nn.Linear(4, 2), "bb": nn.Linear(4, 3)})

    def forward(self, x):
        for i, layer in enumerate(self.layers):
            x = layer(x) + i
        return {name: head(x) for name, head in self.heads.items()}


class Checks(Net):
    def forward(self, x):
        assert x.dim() == 2, f"got {x.shape}"
        if x.isnan().any():
            raise ValueError("NaN in the input")
        print("checked", x.shape)
        return self.fc(x) * math.sqrt(x.size(1)) + float(x.max()) + x.min().item()


class Forks(Net):
    def forward(self, x):
        future = torch.jit.fork(self.fc, x)
        return torch.jit.wait(future) + x


class SizesFromData(Net):
    def forward(self, x):
        kept = self.fc(x)[x[:, 0] > -1000]
        if kept.size(0) == 0:
            return x
        return F.pad(kept, [0, kept.size(0)]).flatten()[torch.unique(x.argsort())]


class GradModes(Net):
    def forward(self, x):
        y = self.fc(x)
        with torch.no_grad():
            scale = y.abs().max()
            if x.sum() > 0:
                scale = scale * y
        return y * scale, y.data * y.detach()


MODELS = [
    Branch, While, BreakAndContinue, EarlyReturn, LongLoop, LongWhile, NestedOpenLoops,
    GrowingTensor, ListInLoop, ListInBranch, NumberLists, TupleInLoop, NamedTuples, Dicts,
    Optionals, Unions, Attributes, WritesInBlocks, ClassesAndEnums, Containers, Checks, Forks,
    SizesFromData, GradModes, ListOfOneTrip,
]  # fmt: skip


@pytest.mark.parametrize("model", MODELS)
def test_language(model, tmp_path):
    x = torch.arange(12.0).view(3, 4) / 11
    path = saved(model(), (x,), "script", tmp_path)
    for example in (x, -x):
        assert_equivalent(path, (example,))
    for options in (with_example(tmp_path, x - 0.5), ()):
        report = check_file(path, *options)
        assert report.findings == []
        assert set(report.coverage["unmodelledOperators"]) <= {"prim.tolist", "aten.Delete"}
        assert bool(report.notices) == (not options), report.notices


def test_known_conditions_and_short_loops_leave_no_blocks(tmp_path):
    ir = ir_of(saved(Containers(), (), "script", tmp_path), "--input", "x=float32[3,4]")
    assert ir.count("aten.linear") == 4
    assert "ir.if" not in ir and "ir.loop" not in ir


def test_long_loop_is_not_unrolled(tmp_path):
    ir = ir_of(saved(LongLoop(), (), "script", tmp_path), "--input", "x=float32[3,4]")
    assert ir.count("ir.loop") == ir.count("aten.tanh") == 1


def test_optional_argument_that_is_given(tmp_path):
    path = saved(Optionals(), (), "script", tmp_path)
    assert_equivalent(path, (torch.randn(3, 4), torch.rand(3, 4), 3))
    assert_equivalent(path, {"scale": 0.5, "x": torch.randn(3, 4)})


class FaultInBranch(Net):
    def forward(self, x):
        y = self.fc(x).relu()
        if x.sum() < 0:
            y = y.log()  # fault
        return y


class FaultThroughList(Net):
    def forward(self, x):
        parts = [self.fc(x).sigmoid() + 1]
        for _ in range(int((x <= 0).sum())):
            parts.append(torch.zeros_like(x))
        return torch.cat(parts).log()  # fault


class FaultOnLaterTrip(Net):
    def forward(self, x):
        y, left = self.fc(x), torch.ones_like(x)
        for _ in range(int((x <= 0).sum())):
            y = y + left.log()  # fault
            left[1:].zero_()
        return y


class FaultThroughAttribute(Net):
    def __init__(self):
        super().__init__()
        self.register_buffer("scale", torch.ones(4))

    def forward(self, x):
        if x.sum() < 0:
            self.scale = torch.zeros_like(self.scale)
        return self.fc(x) * self.scale.log()  # fault


@pytest.mark.parametrize(
    "model", [FaultInBranch, FaultThroughList, FaultOnLaterTrip, FaultThroughAttribute]
)
def test_fault_on_a_path_that_the_example_does_not_take(model, tmp_path):
    example = (torch.rand(3, 4) + 1,)
    (finding,) = check(model(), example, "script", tmp_path, "--range=x=-5:5", "--static").findings
    assert finding.source.endswith("# fault")
    (finding,) = check(model(), (-example[0],), "script", tmp_path, "--range=x=-5:5").findings
    assert (finding.verdict, finding.source[-7:]) == ("confirmed", "# fault")

"""`torchvet instrument`: archives with their checks built in."""

import inspect
import subprocess
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
import torchvet as _registers_the_checks  # noqa: F401
import zoo
from harness import BIN, FORMS, check_file, save, torchvet
from torch import nn

each_form = pytest.mark.parametrize("form", FORMS)


@pytest.fixture(autouse=True)
def plain_executor():
    with torch.jit.optimized_execution(False):
        yield


def load(path):
    return torch.export.load(path).module() if path.suffix == ".pt2" else torch.jit.load(path)


def instrument(path, *options):
    out = path.with_stem("checked")
    done = torchvet("instrument", path, "-o", out, *options)
    assert done.returncode == 0, done.stderr
    return out


def line_of(kind, marker):
    lines, first = inspect.getsourcelines(kind)
    return f"test_instrument.py:{first + next(i for i, line in enumerate(lines) if marker in line)}"


class Risky(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 3, bias=False)

    def forward(self, x, y):
        level = torch.log(x)  # forward
        length = self.layer(y).square().sum(1).sqrt()  # backward
        kept = torch.where(y > 0, 1 / y, torch.zeros_like(y))
        return level.sum(1) + length + kept.clamp(max=9).sum(1)


def risky(form, folder, *options):
    example = torch.rand(2, 3), torch.rand(2, 3)
    torch.save(example, folder / "example.pt")
    path = save(Risky(), example, form, folder)
    return path, instrument(path, "--example", folder / "example.pt", *options)


@each_form
@pytest.mark.parametrize("options", [(), ("--all",)])
def test_raises_with_the_original_line(form, options, tmp_path):
    model = load(risky(form, tmp_path, *options)[1])
    ones, zeros = torch.ones(2, 3), torch.zeros(2, 3)
    with pytest.raises(RuntimeError, match=f"log at .*{line_of(Risky, '# forward')} is infinite"):
        model(zeros, ones)
    output = model(ones, zeros)
    with pytest.raises(RuntimeError, match=f"backward .* sqrt at .*{line_of(Risky, '# backward')}"):
        output.sum().backward()
    # The infinity that `where` discards is no failure, and an earlier one is forgotten.
    model(ones, torch.eye(3)[:2]).sum().backward()


@each_form
def test_checks_the_inputs_against_their_declared_range(form, tmp_path):
    model = load(risky(form, tmp_path, "--range=x=0.5:2")[1])
    ones = torch.ones(2, 3)
    with pytest.raises(
        RuntimeError, match=r"input `x` lies in \[3, 3\], and its range is \[0.5, 2\]"
    ):
        model(3 * ones, ones)
    with pytest.raises(RuntimeError, match="input `y` is NaN"):
        model(ones, torch.nan * ones)


@each_form
def test_an_instrumented_archive_is_checked_like_the_original(form, tmp_path):
    def findings(path):
        report = check_file(path, "--example", tmp_path / "example.pt")
        assert not report.coverage["unmodelledOperators"]
        return [(finding.rule, finding.line, finding.verdict) for finding in report.all]

    original, checked = risky(form, tmp_path, "--all")
    assert findings(checked) == findings(original) != []
    again = torchvet("instrument", checked, "-o", tmp_path / "twice.pt")
    assert again.returncode == 2
    assert "has checks already" in again.stderr
    assert sorted(path.stem for path in tmp_path.iterdir()) == sorted(["checked", "example", form])


def test_never_overwrites_the_model(tmp_path):
    path, _ = risky("trace", tmp_path)
    before = path.read_bytes()
    assert torchvet("instrument", path, "-o", path).returncode == 2
    assert path.read_bytes() == before


class Nested(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(3, 3) for _ in range(2))

    def forward(self, batch: dict[str, torch.Tensor]):
        x = batch["a"]
        for layer in self.layers:
            x = F.normalize(layer(x), eps=0.0)
        values, _ = torch.max(x.log_(), 1)
        return {"values": values, "masked": batch["b"].masked_fill(batch["b"] > 0, float("-inf"))}


@pytest.mark.parametrize("form", ["script", "export"])
def test_nested_arguments_tuples_and_masks(form, tmp_path):
    example = ({"a": torch.randn(2, 3), "b": torch.randn(4)},)
    torch.save(example, tmp_path / "example.pt")
    model = Nested()
    for layer in model.layers:
        nn.init.ones_(layer.weight), nn.init.zeros_(layer.bias)
    path = instrument(
        save(model, example, form, tmp_path), "--all", "--example", tmp_path / "example.pt"
    )
    with torch.no_grad():
        assert load(path)({"a": torch.ones(2, 3), "b": torch.ones(4)})["masked"].isinf().all()
        with pytest.raises(RuntimeError, match=line_of(Nested, "F.normalize")):
            load(path)({"a": torch.zeros(2, 3), "b": torch.ones(4)})


def trained(model, example):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    torch.manual_seed(1)
    losses = []
    for _ in range(2):
        optimizer.zero_grad()
        losses.append(model(*example))
        losses[-1].backward()
        optimizer.step()
    return losses, model.state_dict()


@pytest.mark.parametrize(
    ("name", "form"),
    [
        *[("mobilenet_v3", form) for form in FORMS],
        *[("encoder", "script"), ("lstm", "script"), ("t5", "trace"), ("t5", "export")],
        *[("bert_padded", "trace"), ("llama", "export"), ("wav2vec2", "trace")],
    ],
)
def test_real_models_train_bit_for_bit_as_before(name, form, tmp_path):
    model, example = zoo.MODELS[name]()
    torch.save(example, tmp_path / "example.pt")
    path = save(model, example, form, tmp_path)
    expected = trained(load(path), example)
    for options in [(), ("--all",)]:
        checked = instrument(path, "--example", tmp_path / "example.pt", *options)
        got = trained(load(checked), example)
        assert list(got[1]) == list(expected[1])
        torch.testing.assert_close(got, expected, rtol=0, atol=0)


def test_a_cpp_program_runs_it_with_the_checks_library(tmp_path):
    _, checked = risky("script", tmp_path)

    def run(value):
        return subprocess.run(
            [BIN / "run_instrumented", checked, value], capture_output=True, text=True
        )

    assert run("1").returncode == 0
    failed = run("0")
    assert failed.returncode == 1
    assert line_of(Risky, "# forward") in failed.stderr


@pytest.mark.parametrize("name", ["version_1.pt", "version_1.pt2"])
def test_archives_of_format_1_still_raise(name):
    model = load(Path(__file__).with_name(name))
    assert model(torch.ones(2)).tolist() == [0, 0]
    with pytest.raises(RuntimeError, match=r"log at model.py:\d+ is infinite"):
        model(torch.zeros(2))

"""Features that scripted, traced and exported archives share."""

import io
import zipfile

import pytest
import torch
import torch.nn.functional as F
from archives import Net, assert_equivalent, ir_of, refusal, rewritten, saved, with_example
from harness import FORMS, check, check_file, torchvet
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

every_form = pytest.mark.parametrize("form", FORMS)
# A trace pins the tensors that PyTorch's own layers make.
UNPINNED = {"script": (), "trace": ("--ignore=device/pinned",), "export": ()}


class Views(Net):
    def forward(self, x):
        y = self.fc(x * 1) * 1
        column = y[:, 0]
        y.t()[1].mul_(2)
        y[:, 0] = 1.0
        y.view(-1)[::5] += x[:, 0]
        y[x > 0.5] = 0.25
        y.unsqueeze_(0).transpose_(1, 2)
        x.add_(1)
        return F.relu(y, inplace=True) * y.size(1), column, x


class Tied(Net):
    def __init__(self):
        super().__init__()
        self.back = nn.Linear(4, 4)
        self.back.weight = self.fc.weight

    def forward(self, x):
        return self.back(self.fc(self.fc(x)).tanh())


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 6, 2, dropout=0.5, bidirectional=True, proj_size=2)
        self.gru, self.rnn, self.cell = nn.GRU(4, 3), nn.RNN(3, 3), nn.GRUCell(3, 3)

    def forward(self, x):
        y, (_, c) = self.lstm(x.unsqueeze(1))
        y, h = self.rnn(self.gru(y)[0])
        return self.cell(y[-1], h[0]), c


class Random(Net):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(4)

    def forward(self, x):
        y = F.dropout(self.norm(self.fc(x)), 0.5)
        return y + torch.randn_like(y) * torch.rand_like(torch.tensor(1.0)) * x.size(0)


class Composites(Net):
    """Operators that LibTorch defines through others."""

    def forward(self, x):
        y = self.fc(x)
        stacked = torch.vstack([torch.fliplr(y), torch.kron(y[:1, :2], y[:2, 2:])])
        return torch.column_stack([stacked, stacked.ravel()[:5]]), torch.diff(y), torch.vander(x[0])


class EmptyConstant(Net):
    def forward(self, x):
        return torch.cat([torch.tensor([]).to(x.device), self.fc(x)])


class Sparse(Net):
    def __init__(self):
        super().__init__()
        self.register_buffer("edges", torch.eye(3).to_sparse())

    def forward(self, x):
        return torch.sparse.mm(self.edges, self.fc(x)) + self.edges.to_dense().sum()


@every_form
@pytest.mark.parametrize("model", [Views, Tied, Recurrent, Random, Composites])
def test_healthy(model, form, tmp_path):
    example = (torch.randn(3, 4),)
    path = saved(model(), example, form, tmp_path)
    assert_equivalent(path, example)
    report = check_file(path, *with_example(tmp_path, example), *UNPINNED[form])
    assert ([f.message for f in report.findings], report.notices) == ([], [])
    assert report.coverage["unmodelledOperators"] == []


@every_form
def test_constant_without_elements(form, tmp_path):
    model, example = EmptyConstant(), (torch.randn(3, 4),)
    assert_equivalent(saved(model, example, form, tmp_path), example, model)


def test_trace_keeps_the_shapes_of_its_example(tmp_path):
    assert "float32[3, 4]" in ir_of(saved(Tied(), (torch.randn(3, 4),), "trace", tmp_path))


def test_sparse_buffer(tmp_path):
    example = (torch.randn(3, 4),)
    assert_equivalent(saved(Sparse(), example, "script", tmp_path), example)


@every_form
def test_tied_weights_are_one_tensor(form, tmp_path):
    model = Tied()
    model.fc.weight.requires_grad = False
    (finding,) = check(model, (torch.randn(3, 4),), form, tmp_path).findings
    assert (finding.rule, finding.names) == ("gradient/frozen-parameter", {"fc.weight"})


class WriteThroughView(Net):
    def forward(self, x):
        y = self.fc(x).sigmoid() + 1
        y.t()[0].zero_()
        return y.log()  # fault


class FaultInComposite(Net):
    def forward(self, x):
        return torch.ldexp(self.fc(x), torch.fliplr(x * 100))  # fault


@every_form
@pytest.mark.parametrize("model", [WriteThroughView, FaultInComposite])
def test_fault(model, form, tmp_path):
    (finding,) = check(model(), (torch.randn(3, 4) / 10,), form, tmp_path, "--static").findings
    assert finding.source.endswith("# fault")


class Packed(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 3, batch_first=True)

    def forward(self, x, lengths):
        packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        y, (h, _) = self.lstm(packed)
        return pad_packed_sequence(y, batch_first=True)[0], h


@pytest.mark.parametrize("form", ["script", "trace"])
def test_packed_sequences(form, tmp_path):
    example = (torch.randn(3, 5, 4), torch.tensor([2, 5, 3]))
    path = saved(Packed(), example, form, tmp_path)
    assert_equivalent(path, example)
    report = check_file(path, *with_example(tmp_path, example), *UNPINNED[form])
    assert [f.message for f in report.findings] == []


@every_form
def test_bare_lstm(form, tmp_path):
    model, example = nn.LSTM(4, 3), (torch.randn(5, 2, 4),)
    assert_equivalent(saved(model, example, form, tmp_path), example, model)


class NoGrad(Net):
    def __init__(self):
        super().__init__()
        self.teacher = nn.Linear(4, 4, bias=False)

    def forward(self, x):
        with torch.no_grad():
            target = self.teacher(x)
        return self.fc(x) - target


@pytest.mark.parametrize("form", ["script", "export"])
def test_no_grad(form, tmp_path):
    model, example = NoGrad(), (torch.randn(3, 4),)
    assert_equivalent(saved(model, example, form, tmp_path), example, model)
    (finding,) = check(model, example, form, tmp_path).findings
    assert (finding.rule, finding.names) == ("gradient/blocked", {"teacher.weight"})


class Autocast(Net):
    def forward(self, x):
        with torch.autocast("cpu", dtype=torch.bfloat16):
            y = self.fc(x)
            with torch.autocast("cpu", dtype=torch.bfloat16, enabled=False):
                exact = torch.mm(x, x.t())
            z = torch.mm(exact, y)
        return y, exact, z, torch.mm(x, x.t())


class AutocastByDefault(Net):
    def forward(self, x):
        with torch.autocast("cpu"):
            return self.fc(x)


class AutocastOldName(Net):
    def forward(self, x):
        with torch.cpu.amp.autocast(dtype=torch.float16):
            return self.fc(x)


class AutocastOnInputsDevice(Net):
    def forward(self, x):
        with torch.autocast(x.device.type, dtype=torch.float16):
            return self.fc(x)


class AutocastForGpu(Net):
    def forward(self, x):
        with torch.autocast("cuda", dtype=torch.float16):
            return self.fc(x)


@every_form
@pytest.mark.filterwarnings("ignore:.*CUDA is not available")
@pytest.mark.parametrize(
    "model", [Autocast, AutocastByDefault, AutocastOldName, AutocastOnInputsDevice, AutocastForGpu]
)
def test_autocast(model, form, tmp_path):
    if (model, form) == (AutocastOldName, "script") and torch.__version__ < (2, 11):
        pytest.skip("this torch cannot script the deprecated class")
    model, example = model(), (torch.randn(3, 4),)
    with torch.autocast(
        "cpu", enabled=False, cache_enabled=False
    ):  # A trace cannot hold the cache.
        path = saved(model, example, form, tmp_path)
    assert_equivalent(path, example, model)


def test_frozen_module(tmp_path):
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU()).eval()
    example = (torch.randn(1, 1, 5, 5),)
    path = tmp_path / "frozen.pt"
    torch.jit.freeze(torch.jit.script(model)).save(path)
    assert_equivalent(path, example)
    assert check_file(path, *with_example(tmp_path, example)).findings == []


def test_quantized_module_is_analysed_around(tmp_path):
    model = torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(4, 4), nn.Tanh()))
    report = check(model, (torch.randn(3, 4),), "script", tmp_path)
    assert report.findings == []
    assert "quantized.linear_dynamic" in report.coverage["unmodelledOperators"]


def test_traced_function(tmp_path):
    torch.jit.trace(lambda x: x.log(), (torch.rand(3),)).save(str(tmp_path / "function.pt"))
    (finding,) = check_file(tmp_path / "function.pt", "--input", "x=float32[3]").findings
    assert "lambda x: x.log()" in finding.source


def log_of(p):
    return torch.log(p)  # helper


class Inner(Net):
    def forward(self, x):
        p = F.softmax(self.fc(x), dim=1)
        return log_of(p)  # caller


@every_form
def test_line_and_module_path(form, tmp_path):
    model = nn.Sequential(nn.Identity(), nn.Sequential(Inner()))
    report = check(model, (torch.randn(3, 4),), form, tmp_path, "--static")
    (finding,) = report.findings
    # Export keeps only the frames named `forward`.
    assert finding.source.endswith("# caller" if form == "export" else "# helper")
    ir = ir_of(saved(model, (torch.randn(3, 4),), form, tmp_path)).splitlines()
    assert '"1.0.fc"' in next(line for line in ir if "aten.linear" in line)
    assert '"1.0"' in next(line for line in ir if "aten.log" in line)


class MakesTensors(Net):
    def __init__(self):
        super().__init__()
        self.register_buffer("shift", torch.ones(4))

    def forward(self, x):
        y = self.fc(x.to(self.shift.device)) + torch.ones(4, device=x.device) + self.shift
        return y.relu().log()  # fault


def on_gpu(name, data):
    if name.endswith("sample_inputs/model.pt"):
        nested = io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(nested, "w") as new:
            for record in old.namelist():
                new.writestr(record, on_gpu(record, old.read(record)))
        return nested.getvalue()
    if name.endswith(".json"):
        return data.replace(b'{"type": "cpu", "index": null}', b'{"type": "cuda", "index": 0}')
    if name.endswith(".pkl"):
        return data.replace(b"X\x03\x00\x00\x00cpu", b"X\x06\x00\x00\x00cuda:0")
    return data.replace(b'"cpu"', b'"cuda:0"') if name.endswith(".py") else data


@every_form
def test_saved_on_a_gpu(form, tmp_path):
    model, example = MakesTensors(), (torch.randn(3, 4),)
    path = rewritten(saved(model, example, form, tmp_path), on_gpu)
    assert b"cuda" in path.read_bytes()
    assert_equivalent(path, example, model)
    options = with_example(tmp_path, example) if form == "script" else ()
    report = check_file(path, "--ignore", "device", *options)
    assert [(f.rule, f.verdict) for f in report.findings] == [("range/missing-clamp", "confirmed")]


class CallsCuda(Net):
    def forward(self, x):
        y = self.fc(x.pin_memory().cuda()) + torch.ones(4).to("cuda:1")
        return y.cpu().relu().log()


def test_moves_to_a_gpu_do_not_stop_a_rerun(tmp_path):
    report = check(CallsCuda(), (torch.randn(3, 4),), "script", tmp_path)
    assert "device/pinned" in report.rules
    assert ("range/missing-clamp", "confirmed") in [(f.rule, f.verdict) for f in report.findings]


LIBRARY = torch.library.Library("tests", "DEF")
for schema, kernel in {
    "positive(Tensor x, float floor, int[] dims) -> Tensor": lambda x, floor, dims: x.abs() + floor,
    "both(Tensor x, *, str mode) -> (Tensor, Tensor)": lambda x, mode: (x.exp(), x.cosh()),
    "pieces(Tensor x) -> Tensor[]": lambda x: [x.exp(), x.cosh()],
    "fill(Tensor x, Tensor(a!) out) -> ()": lambda x, out: out.copy_(x.exp()) is None or None,
    "lift_(Tensor(a!) x) -> Tensor(a!)": lambda x: x.add_(1),
}.items():
    LIBRARY.impl(LIBRARY.define(schema), kernel, "CompositeExplicitAutograd")


class Custom(Net):
    def forward(self, x):
        a, b = torch.ops.tests.both(self.fc(x), mode="fast")
        c, d = torch.ops.tests.pieces(x)
        return (torch.ops.tests.positive(a, 0.5, [0, 1]).log() / b).sqrt() + c.log() / d


class CustomThatWrites(Net):
    def forward(self, x):
        out, lifted = torch.zeros_like(x), torch.zeros_like(x)
        torch.ops.tests.fill(self.fc(x), out)
        torch.ops.tests.lift_(lifted)
        return out.log() / lifted


class CustomList(Net):
    def forward(self, x):
        return torch.cat(torch.ops.tests.pieces(self.fc(x))).log()


class CustomThenFault(Net):
    def forward(self, x):
        y = torch.ops.tests.positive(self.fc(x), 0.5, [1])
        return y + x.relu().log()  # fault


@pytest.mark.parametrize(
    ("model", "names", "form"),
    [(Custom, ["both", "pieces", "positive"], form) for form in FORMS]
    + [(CustomList, ["pieces"], form) for form in ("trace", "export")]
    # The tracer drops a call that returns nothing.
    + [(CustomThatWrites, ["fill", "lift_"], form) for form in ("script", "export")],
)
def test_custom_operators_are_named_and_give_no_warning(model, names, form, tmp_path):
    report = check(model(), (torch.randn(3, 4),), form, tmp_path)
    assert [f.message for f in report.findings] == []
    assert report.coverage["unmodelledOperators"] == [f"tests.{name}" for name in names]


def test_scripted_custom_operator_whose_result_is_no_tensor(tmp_path):
    assert "torch.export" in refusal(saved(CustomList(), (), "script", tmp_path))


@every_form
def test_fault_beside_a_custom_operator(form, tmp_path):
    example = (torch.randn(3, 4),)
    (finding,) = check(CustomThenFault(), example, form, tmp_path).findings
    assert finding.source.endswith("# fault")
    path = saved(CustomThenFault(), example, form, tmp_path)
    assert "tests.positive" in torchvet("check", path).stdout


class Nested(Net):
    def forward(self, batch: dict[str, Tensor], extra: list[Tensor]):
        return self.fc(batch["image"]) * batch["weight"].log() + extra[0] * extra[1]


def nested_example():
    batch = {"image": torch.randn(3, 4), "weight": torch.rand(3, 1) + 1}
    return batch, [torch.randn(4), torch.randn(1)]


@every_form
def test_nested_inputs(form, tmp_path):
    path = saved(Nested(), nested_example(), form, tmp_path)
    assert_equivalent(path, nested_example())
    given = with_example(tmp_path, nested_example())
    assert check_file(path, *given, "--range", "batch.weight=1:2").findings == []
    (finding,) = check_file(path, *given, "--range", "batch=0:2").findings
    assert finding.verdict == "confirmed"


@every_form
def test_nested_inputs_by_shape(form, tmp_path):
    shapes = {"batch.image": "3,4", "batch.weight": "3,1", "extra.0": "4", "extra.1": "1"}
    options = [f"--input={name}=float32[{shape}]" for name, shape in shapes.items()]
    path = saved(Nested(), nested_example(), form, tmp_path)
    (finding,) = check_file(path, *options).findings
    assert finding.verdict == "confirmed"


@every_form
def test_nested_inputs_without_an_example(form, tmp_path):
    (finding,) = check_file(saved(Nested(), nested_example(), form, tmp_path), "--static").findings
    assert finding.rule == "range/missing-clamp"

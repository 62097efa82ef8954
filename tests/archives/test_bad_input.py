"""Whatever is no usable archive ends in one line, and an archive's code reaches nothing outside."""

import pickle
import time
import zipfile

import pytest
import safetensors.torch
import torch
from archives import Net, refusal, rewritten, saved, with_example
from harness import FORMS, check_file, torchvet
from torch import Tensor, nn

EXAMPLE = (torch.ones(3, 4),)


class Faulty(Net):
    def forward(self, x):
        return self.fc(x).relu().log()


@pytest.fixture(params=FORMS)
def archive(request, tmp_path):
    return saved(Faulty(), EXAMPLE, request.param, tmp_path)


def plain_zip(path):
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("notes.txt", "hello")


NO_MODELS = {
    "state_dict": lambda path: torch.save(Faulty().state_dict(), path),
    "pickled module": lambda path: torch.save(Faulty(), path),
    "old checkpoint": lambda path: torch.save({}, path, _use_new_zipfile_serialization=False),
    "Python pickle": lambda path: path.write_bytes(pickle.dumps([1])),
    "safetensors": lambda path: safetensors.torch.save_file(Faulty().state_dict(), path),
    # A ModelProto with ir_version 8, a producer and an empty graph.
    "ONNX": lambda path: path.write_bytes(b"\x08\x08\x12\x07pytorch\x3a\x00"),
    "zip file": plain_zip,
    "no TorchScript": lambda path: path.write_text("import torch\n"),
}


@pytest.mark.parametrize("kind", NO_MODELS)
def test_no_model(kind, tmp_path):
    NO_MODELS[kind](tmp_path / "model.pt")
    line = refusal(tmp_path / "model.pt")
    assert kind in line and "torch.export.save" in line


def test_no_file(tmp_path):
    assert "the folder holds no" in refusal(tmp_path)
    assert "not a regular file" in refusal("/dev/null")
    assert "No such file" in refusal(tmp_path / "model.pt")
    (tmp_path / "model.pt").touch()
    assert "is empty" in refusal(tmp_path / "model.pt")


def test_cut_off(archive):
    whole = archive.read_bytes()
    for size in (1, 30, len(whole) // 2, len(whole) - 10):
        archive.write_bytes(whole[:size])
        assert "cut off" in refusal(archive)


def is_tensor_record(name):
    return name.endswith(("/data/0", "/weight_0"))


@pytest.mark.parametrize("size", [0, 60])
def test_short_tensor_record(archive, size):
    path = rewritten(archive, lambda name, data: data[:size] if is_tensor_record(name) else data)
    assert "shorter than its shape" in refusal(path)


def test_short_record_in_an_example(archive, tmp_path):
    _, example = with_example(tmp_path, EXAMPLE)
    path = rewritten(example, lambda name, data: data[:8] if is_tensor_record(name) else data)
    assert "shorter than its shape" in refusal(archive, "--example", path)


def test_damaged_graph(archive):
    def halve(name, data):
        return data[: len(data) // 2] if name.endswith((".py", "models/model.json")) else data

    assert "save it" in refusal(rewritten(archive, halve))


def test_size_that_is_no_integer(tmp_path):
    def enlarge(name, data):
        return data.replace(b'"as_int": 4', b'"as_int": 9e19') if name.endswith(".json") else data

    path = saved(Faulty(), EXAMPLE, "export", tmp_path)
    assert "9e+19 stands where an integer should" in refusal(rewritten(path, enlarge))


def test_without_source_lines(tmp_path):
    path = saved(Faulty(), EXAMPLE, "script", tmp_path)
    path = rewritten(path, lambda name, data: b"" if name.endswith(".debug_pkl") else data)
    assert check_file(path).rules == ["range/missing-clamp"]


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_zipped_again(archive, compression, tmp_path):
    def findings(path):
        report = check_file(path, *with_example(tmp_path, EXAMPLE))
        return [(f.rule, f.verdict, f.message, f.line) for f in report.all]

    assert (
        findings(rewritten(archive, lambda _, data: data, compression)) == findings(archive) != []
    )


class Reaching(Net):
    """Writes `written`, and takes its result from `secret`."""

    def __init__(self, folder):
        super().__init__()
        self.written, self.secret = str(folder / "written"), str(folder / "secret")

    def reach(self, x: Tensor) -> Tensor:
        print("printed by the model")
        torch.save(x, self.written)
        torch.from_file(self.written, shared=True, size=4).fill_(1.0)
        return torch.from_file(self.secret, size=4)


class ReachingForward(Reaching):
    def forward(self, x):
        return self.fc(x) + self.reach(x)


class ReachingOnLoad(Reaching):
    def __init__(self, folder):
        super().__init__(folder)
        self.shift = torch.zeros(4)

    @torch.jit.export
    def __getstate__(self):
        return self.written, self.secret, self.training

    @torch.jit.export
    def __setstate__(self, state: tuple[str, str, bool]):
        self.written, self.secret, self.training = state
        self.shift = self.reach(torch.ones(4))

    def forward(self, x):
        return x + self.shift


@pytest.fixture
def secret(tmp_path):
    """NaNs, which would show in the report if they were read."""
    (tmp_path / "secret").write_bytes(b"\xff" * 16)


@pytest.mark.parametrize("model", [ReachingForward, ReachingOnLoad])
def test_code_reaches_nothing(model, secret, tmp_path):
    path = tmp_path / "model.pt"
    torch.jit.script(model(tmp_path)).save(path)
    done = torchvet("check", path, "--ignore=device", *with_example(tmp_path, EXAMPLE))
    assert done.returncode == 0, done.stdout + done.stderr
    assert "does not run aten.from_file" in done.stdout
    assert "printed by the model" not in done.stdout + done.stderr
    assert not (tmp_path / "written").exists()


class WithDefault(Net):
    def forward(self, x, scale: int = 12345):
        return self.fc(x) * scale


@pytest.mark.parametrize(
    "call",
    ['torch.save(1, "{}/written")', 'torch.from_file("{}/written", True, 4)', 'print("printed")'],
)
def test_default_that_is_a_call(call, tmp_path):
    def plant(name, data):
        code = call.format(tmp_path).encode()
        return data.replace(b"12345", code) if name.endswith(".py") else data

    path = rewritten(saved(WithDefault(), EXAMPLE, "script", tmp_path), plant)
    assert "while it loads" in refusal(path)
    assert not (tmp_path / "written").exists()


def test_exported_graph_reaches_nothing(tmp_path):
    class Ones(nn.Module):
        def forward(self, x):
            return x + torch.ones(4)

    def plant(name, data):
        if not name.endswith("models/model.json"):
            return data
        call = (
            'from_file.default", "inputs": [{"name": "shared", "arg": {"as_bool": true}}, '
            f'{{"name": "filename", "arg": {{"as_string": "{tmp_path}/written"}}}}, '
        )
        return data.replace(b'ones.default", "inputs": [', call.encode())

    report = check_file(rewritten(saved(Ones(), EXAMPLE, "export", tmp_path), plant))
    assert report.coverage["unmodelledOperators"] == ["aten.from_file"]
    assert not (tmp_path / "written").exists()


class EndlessForward(Net):
    def forward(self, x):
        while x.dim() > 0:
            x = x * 1
        return self.fc(x)


class EndlessOnLoad(nn.Module):
    def __init__(self):
        super().__init__()
        self.count = 1

    @torch.jit.export
    def __getstate__(self):
        return self.count, self.training

    @torch.jit.export
    def __setstate__(self, state: tuple[int, bool]):
        self.count, self.training = state
        while self.count > 0:
            while self.count > 0:
                self.count += 1

    def forward(self, x):
        return x * self.count


class EndlessList(Net):
    def forward(self, x):
        sizes = [1]
        while len(sizes) > 0:
            sizes = sizes + sizes
        return self.fc(x) * len(sizes)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (EndlessForward, "does not end"),
        (EndlessOnLoad, "does not end"),
        (EndlessList, "grows past"),
    ],
)
def test_endless_code_ends(model, reason, tmp_path):
    torch.jit.script(model()).save(tmp_path / "model.pt")
    start = time.monotonic()
    done = torchvet("check", tmp_path / "model.pt", *with_example(tmp_path, EXAMPLE))
    assert time.monotonic() - start < 20
    assert reason in done.stdout + done.stderr


def test_source_outside_the_allowed_folders_is_not_read(tmp_path):
    inside, outside = tmp_path / "inside", tmp_path / "outside"
    inside.mkdir()
    outside.mkdir()
    (outside / "model.py").write_text("private = 1\n")
    function = eval(compile("lambda x: x.log()", outside / "model.py", "eval"))
    torch.jit.trace(function, EXAMPLE).save(str(inside / "model.pt"))

    shown = torchvet("check", "model.pt", cwd=inside).stdout
    assert "model.py:1" in shown and "private" not in shown
    assert "private" in torchvet("check", "model.pt", "--source-root", outside, cwd=inside).stdout

"""Installs torchvet as a user would, from a wheel and from a git URL, and tries each install.

Each goes into a new environment outside the checkout, which sees this Python's torch and no other
torchvet. The git URL gives the last commit, and the wheel the working tree.
"""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FINDING = "error[range/missing-clamp]"
FOR_THE_COMMAND = """
def build():
    return model, example


if __name__ == "__main__":
    torch.export.save(torch.export.export(model, (example,)), "model.pt2")
"""


def run(*command: object, cwd: Path, status: int = 0, **variables: str) -> str:
    inherited = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "TORCHVET_PYTHON")}
    words = [str(word) for word in command]
    print("$", *words, flush=True)
    done = subprocess.run(words, cwd=cwd, env=inherited | variables, capture_output=True, text=True)
    if done.returncode != status:
        sys.exit(f"{done.stdout}{done.stderr}\nexit status {done.returncode}, not {status}")
    return done.stdout


def expect(words: str, output: str) -> None:
    if words not in output:
        sys.exit(f"{output}\n{words!r} is missing from this output")


def new_environment(folder: Path) -> Path:
    """Returns its Python. The .pth files beside torch stay unread, the checkout's among them."""
    venv.create(folder, with_pip=True, symlinks=True)
    torch = importlib.util.find_spec("torch")
    if torch is None or torch.origin is None:
        sys.exit(f"{sys.executable} has no torch")
    (packages,) = folder.glob("lib/python*/site-packages")
    (packages / "torch.pth").write_text(f"{Path(torch.origin).parents[1]}\n")
    run(folder / "bin" / "python", "-c", "import torchvet", cwd=folder, status=1)
    return folder / "bin" / "python"


def try_install(python: Path) -> None:
    folder, command = python.parents[1], python.with_name("torchvet")
    example = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[0]
    (folder / "example.py").write_text(f"import torch\ntorch.manual_seed(0)\n{example}")
    with (folder / "example.py").open("a") as file:
        file.write(FOR_THE_COMMAND)
    expect(str(folder), run(python, "-c", "import torchvet; print(torchvet.__file__)", cwd=folder))
    expect(FINDING, run(python, "example.py", cwd=folder))
    for target in ("model.pt2", "example.py:build"):
        expect(FINDING, run(command, "check", target, cwd=folder, status=1))
    expect("GiB free", run(command, "devices", cwd=folder))

    if shutil.which("nvcc"):
        assert list(folder.glob("lib/python*/site-packages/torchvet/lib/libtorchvet_cuda.so"))
    (built_for,) = folder.glob("lib/python*/site-packages/torchvet/built_for.txt")
    built_for.write_text("2.1.0\n")
    run(python, "-c", "import torchvet", cwd=folder, status=1)
    run(command, "check", "model.pt2", cwd=folder, status=2)


def main() -> None:
    # CMake's choice for ./dev build. With Python's, g++, ccache would find none of those objects.
    os.environ.setdefault("CXX", "c++")
    with tempfile.TemporaryDirectory(prefix="torchvet-package-") as name:
        scratch = Path(name).resolve()
        python = new_environment(scratch / "from-wheel")
        pip = python, "-m", "pip"
        run(*pip, "wheel", "--no-deps", ROOT, cwd=scratch, CCACHE_BASEDIR=str(ROOT))
        run(*pip, "install", *scratch.glob("*.whl"), cwd=scratch)
        try_install(python)

        python = new_environment(scratch / "from-git")
        # pip clones into TMPDIR, and ccache finds objects by their paths relative to its base.
        clone = {"TMPDIR": str(scratch), "CCACHE_BASEDIR": str(scratch), "CCACHE_NOHASHDIR": "1"}
        run(python, "-m", "pip", "install", f"git+{ROOT.as_uri()}", cwd=scratch, **clone)
        try_install(python)
    print("both installs work")


if __name__ == "__main__":
    main()

"""Starts the `torchvet` program without importing torch, which takes longer than most checks.

Even pathlib and typing would make `--help` take half as long again.
"""

import importlib.util
import os
import sys


def folder_of(package: str) -> str:
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise ImportError(
            f"torchvet needs {package}, which is not installed; pip install {package}"
        )
    return os.path.dirname(spec.origin)


def read(package: str, name: str) -> str:
    with open(os.path.join(folder_of(package), name), encoding="utf-8") as file:
        return file.read()


def require_matching_torch(installed: str) -> None:
    """LibTorch keeps no stable ABI, so only the release that was compiled against will do."""
    built_for = read("torchvet", "built_for.txt").strip()
    if installed.partition("+")[0] != built_for.partition("+")[0]:
        raise ImportError(
            f"torchvet was built for torch {built_for}, but torch {installed} is installed. "
            "Build it again from its source: "
            "pip install --force-reinstall --no-deps --no-cache-dir <git URL or checkout>"
        )


def main() -> None:
    try:
        lines = read("torch", "version.py").splitlines()
        assigned = next(line for line in lines if line.startswith("__version__"))
        require_matching_torch(assigned.partition("=")[2].strip(" '\""))
    except ImportError as error:
        print(f"torchvet: {error}", file=sys.stderr)
        sys.exit(2)
    # Conda has only a link there, and what LibTorch needs lies beside the real file.
    libtorch = os.path.realpath(f"{folder_of('torch')}/lib/libtorch_cpu.so")
    libraries = [os.path.dirname(libtorch), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    os.environ.update(LD_LIBRARY_PATH=os.pathsep.join(libraries), TORCHVET_PYTHON=sys.executable)
    os.execv(f"{folder_of('torchvet')}/bin/torchvet", sys.argv)

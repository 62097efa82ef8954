"""Starts the `torchvet` program without importing torch, which takes longer than most checks."""

import importlib.util
import os
import sys
from pathlib import Path


def folder_of(package: str) -> Path:
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise ImportError(
            f"torchvet needs {package}, which is not installed; pip install {package}"
        )
    return Path(spec.origin).parent


def require_matching_torch(installed: str) -> None:
    """LibTorch keeps no stable ABI, so only the release that was compiled against will do."""
    built_for = (folder_of("torchvet") / "built_for.txt").read_text().strip()
    if installed.partition("+")[0] != built_for.partition("+")[0]:
        raise ImportError(
            f"torchvet was built for torch {built_for}, but torch {installed} is installed. "
            "Build it again from its source: "
            "pip install --force-reinstall --no-deps --no-cache-dir <git URL or checkout>"
        )


def main() -> None:
    try:
        torch = folder_of("torch")
        version: dict[str, str] = {}
        exec((torch / "version.py").read_text(), version)
        require_matching_torch(version["__version__"])
    except ImportError as error:
        print(f"torchvet: {error}", file=sys.stderr)
        sys.exit(2)
    libraries = [str(torch / "lib"), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    os.environ.update(LD_LIBRARY_PATH=os.pathsep.join(libraries), TORCHVET_PYTHON=sys.executable)
    os.execv(folder_of("torchvet") / "bin" / "torchvet", sys.argv)

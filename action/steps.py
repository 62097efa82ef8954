"""The steps of the GitHub Action. action.yml passes its inputs in the environment."""

import glob
import hashlib
import importlib.metadata
import json
import os
import platform
import secrets
import shlex
import subprocess
import sys
import sysconfig
import urllib.parse
from pathlib import Path
from typing import Any, NoReturn

CHECKOUT = Path(__file__).resolve().parents[1]


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def fail(reason: str, status: int = 2) -> NoReturn:
    print(f"::error title=torchvet::{printable(reason).replace('%', '%25')}")
    sys.exit(status)


def set_output(name: str, value: object) -> None:
    with open(os.environ["GITHUB_OUTPUT"], "a") as outputs:
        print(f"{name}={value}", file=outputs)


def identify() -> None:
    """Names the wheel by all that it is compiled from and against."""
    if sys.platform != "linux":
        fail("the action needs an Ubuntu or Debian runner")
    try:
        torch = importlib.metadata.version("torch")
    except importlib.metadata.PackageNotFoundError:
        fail(f"{sys.executable} has no torch; install your project's before this step")
    system = platform.freedesktop_os_release()
    digest = hashlib.sha256(
        f"{system['ID']} {system.get('VERSION_ID')} {sysconfig.get_config_var('SOABI')}".encode()
    )
    for folder, folders, files in os.walk(CHECKOUT):
        folders[:] = sorted(f for f in folders if not f.startswith((".", "build", "__pycache__")))
        for path in (Path(folder, name) for name in sorted(files) if not name.startswith(".")):
            digest.update(bytes(path.relative_to(CHECKOUT)) + path.read_bytes())
    key = f"torchvet-torch-{torch}-{digest.hexdigest()[:20]}"
    set_output("key", key)
    set_output("wheels", Path(os.environ["RUNNER_TEMP"], key))


def install() -> None:
    wheels, pip = Path(os.environ["WHEELS"]), [sys.executable, "-m", "pip"]
    try:
        subprocess.run([CHECKOUT / "dev", "prepare"], check=True)
        # Without dependencies, so that the project's torch stays as it is.
        if not any(wheels.glob("*.whl")):
            subprocess.run([*pip, "wheel", "--no-deps", "-w", str(wheels), CHECKOUT], check=True)
        found = wheels.glob("*.whl")
        subprocess.run([*pip, "install", "--no-deps", "--force-reinstall", *found], check=True)
    except subprocess.CalledProcessError:
        fail("torchvet could not be installed; the cause is above")


def command_line(sarif: Path) -> list[str]:
    lines = filter(None, map(str.strip, os.environ["TARGETS"].splitlines()))
    # A line that matches nothing is passed on, for the command to load or to refuse.
    targets = [
        target
        for line in lines
        for target in ([] if os.path.exists(line) else sorted(glob.glob(line, recursive=True)))
        or [line]
    ]
    if not targets:
        fail("`targets` is empty; name an archive, a folder or file.py:function on each line")
    try:
        options = shlex.split(os.environ["ARGUMENTS"].replace("\\\n", " "))
    except ValueError as error:
        fail(f"`arguments` cannot be read: {error}")
    level = os.environ["FAIL_ON"].strip()
    if level not in ("", "never", "note", "warning", "error"):
        fail(f"`fail-on` is {level!r}; use note, warning, error or never")
    if level not in ("", "never"):
        options += ["--fail-on", level]
    return ["check", *options, "--format", "sarif", "--output", str(sarif), "--", *targets]


def log_line(result: dict[str, Any]) -> str:
    place = result["locations"][0]["physicalLocation"]
    file = urllib.parse.unquote(place["artifactLocation"]["uri"])
    line = place.get("region", {}).get("startLine", 1)
    return f"{file}:{line}: {result['level']}[{result['ruleId']}]: {result['message']['text']}"


def check() -> None:
    """Succeeds whatever is found, so that the upload comes before the verdict."""
    sarif = Path(os.environ["SARIF_FILE"])
    arguments = command_line(sarif)
    sarif.parent.mkdir(parents=True, exist_ok=True)
    earlier = sarif.stat().st_mtime_ns if sarif.exists() else None
    # The runner would obey what looks like a command in a finding, or in what a model prints.
    resume = secrets.token_hex(16)
    print(f"::stop-commands::{resume}", flush=True)
    launch = [sys.executable, "-c", "import torchvet_launcher as l; l.main()"]
    status = subprocess.run([*launch, *arguments], stderr=subprocess.STDOUT).returncode
    is_written = sarif.is_file() and sarif.stat().st_mtime_ns != earlier
    if is_written:
        for run in json.loads(sarif.read_bytes())["runs"]:
            for result in run["results"]:
                print(printable(log_line(result)))
    print(f"\n::{resume}::")
    set_output("status", status if is_written and status in (0, 1) else 2)


def conclude() -> None:
    status = os.environ["STATUS"]
    if status not in ("0", "1"):
        fail("not every target could be checked, so nothing was uploaded; the cause is above")
    if status == "1" and os.environ["FAIL_ON"].strip() != "never":
        fail("there are findings at the failing level; they are listed above", status=1)


if __name__ == "__main__":
    {step.__name__: step for step in (identify, install, check, conclude)}[sys.argv[1]]()

"""Damages each kind of archive in many seeded ways, and checks that each ends in a report or a
refusal. Exits with 1 if one does not, and keeps those files."""

import argparse
import io
import json
import os
import random
import re
import subprocess
import sys
import zipfile
from collections import Counter

from harness import BIN, BUILD, FORMS
from small_archives import write_seeds

KINDS = (*FORMS, "example")
MOST_SECONDS = 20
MOST_MEGABYTES = 512
# Memory that is only reserved counts here too, so it is a fence for the machine and not the cap.
FENCE_MEGABYTES = 2048
# Each of these is an orderly exit, but only because a last resort caught what went wrong.
LAST_RESORTS = re.compile("please report|not done after|out of memory|bad_alloc|its process ended")


def cut_off(data, rng):
    return data[: rng.randrange(len(data))]


def change_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        data[rng.randrange(len(data))] ^= rng.choice([1, 0x80, rng.randrange(1, 256)])
    return bytes(data)


def fill_span(data, rng):
    at, length = rng.randrange(len(data)), rng.choice([2, 4, 8, 64])
    return (
        data[:at] + (rng.choice([b"\0", b"\xff"]) * length + data[at + length :])[: len(data) - at]
    )


def change_number(data, rng):
    """In code and JSON this keeps the syntax, and so reaches the analyses and the reruns."""
    numbers = list(re.finditer(rb"(?<=[ (\[])-?\d+", data))
    if not numbers:
        return change_bytes(data, rng)
    old = rng.choice(numbers)
    new = rng.choice([0, 1, 2, 3, 7, -1, -5, 2**31, 2**40, 2**63 - 1, -(2**63)])
    return data[: old.start()] + b"%d" % new + data[old.end() :]


def in_a_record(data, rng):
    """Changes what a record holds, and makes the sizes and checksums right again."""
    with zipfile.ZipFile(io.BytesIO(data)) as old:
        records = {name: old.read(name) for name in old.namelist()}
    weights = [len(content) * (0.1 if "debug" in name else 1) for name, content in records.items()]
    (name,) = rng.choices(list(records), weights)
    if zipfile.is_zipfile(io.BytesIO(records[name])):
        records[name] = in_a_record(records[name], rng)
    else:
        change = rng.choice([cut_off, fill_span, *2 * [change_bytes], *4 * [change_number]])
        records[name] = change(records[name], rng)
    zipped = io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as new:
        for name, content in records.items():
            new.writestr(zipfile.ZipInfo(name), content)
    return zipped.getvalue()


DAMAGES = [cut_off, change_bytes, change_bytes, fill_span, *6 * [in_a_record]]


def fault_of(status, megabytes, output):
    """What is wrong with how a check ended, if anything."""
    code = os.waitstatus_to_exitcode(status)
    if code not in (0, 1, 2):
        return f"it ends with status {code}"
    if megabytes > MOST_MEGABYTES:
        return f"it takes {megabytes} MB"
    if LAST_RESORTS.search(output) or ("torchvet: " if code == 2 else "proved safe") not in output:
        return f"it says {output[-300:]!r}"
    return None


def try_damaged(kind, ways, seeds, folder):
    """Returns how many files ended with each exit status, and the fault of each that has one."""
    originals = sorted((seeds / kind).iterdir())
    model, output = seeds / "script" / "Faulty.pt", folder / "output.txt"
    statuses, faults = Counter(), {}
    with subprocess.Popen(
        [BIN / "check_each", model, output, str(MOST_SECONDS), str(FENCE_MEGABYTES)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
    ) as checker:
        for way in range(ways):
            rng = random.Random(f"{kind} {way}")
            original, path = rng.choice(originals), folder / f"{kind}-{way}.pt"
            path.write_bytes(rng.choice(DAMAGES)(original.read_bytes(), rng))
            words = [model, "--example", path] if kind == "example" else [path]
            if kind == "script":
                words += ["--example", seeds / "example" / "by_name.pt"]
            print(json.dumps(["check", *map(str, words)]), file=checker.stdin, flush=True)
            status, megabytes = map(int, checker.stdout.readline().split())
            statuses[os.waitstatus_to_exitcode(status)] += 1
            if fault := fault_of(status, megabytes, output.read_text(errors="replace")):
                faults[path] = fault
            else:
                path.unlink()
    return statuses, faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ways", type=int, default=1000, help="for each kind")
    parser.add_argument("--kind", choices=KINDS, action="append")
    options = parser.parse_args()
    folder = BUILD / "damaged"
    write_seeds(folder / "seeds")
    failed = False
    for kind in options.kind or KINDS:
        statuses, faults = try_damaged(kind, options.ways, folder / "seeds", folder)
        reports = statuses[0] + statuses[1]
        print(
            f"{kind}: {reports} reports, {statuses[2]} refusals, {len(faults)} faults", flush=True
        )
        for path, fault in faults.items():
            print(f"  {path}: {fault}")
        failed |= bool(faults)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

"""Holds the operator table and the range analysis against PyTorch. Exits with 1 on a violation."""

import argparse
import os
import re
import sys
import time
import warnings

# Kernels warn about their deprecation, or an empty mean, on every call.
os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")

import torch
from analyser import Analyser
from graph_trials import try_graph
from operator_trials import Tally, try_operator
from samples import collect
from unary_trials import try_unary

MOST_SHOWN = 3


def show(violations):
    for violation in violations[:MOST_SHOWN]:
        print(f"\n{violation}", flush=True)


def report(title, tally):
    print(f"{title}: {tally.checked:,} checked, {len(tally.violations):,} violations", flush=True)
    for reason, count in sorted((+tally.exempt).items()):
        print(f"  exempt, {reason}: {count:,}")


def sweep_operators(analyser, names, options):
    samples = collect(analyser)
    calls, values = Tally(), Tally()
    exercised = unary = 0
    for name in names:
        tally = try_operator(
            analyser, name, samples.get(name, []), options.variations, options.seed
        )
        exercised += tally.checked > 0
        if not tally.checked:
            tally.violations.append(f"{name} has no sample: add one to extra_samples.py")
        every_value = try_unary(analyser, name, samples.get(name, []))
        unary += every_value.checked > 0
        show(tally.violations + every_value.violations)
        calls.add(tally)
        values.add(every_value)
    print(f"ATen operators in the table: {len(analyser.operators)}")
    print(f"names exercised: {exercised} of {len(names)}, {unary} of them on every 16-bit value")
    report("calls", calls)
    print(f"  also run backward: {calls.backward:,}")
    report("16-bit values", values)
    return calls.violations + values.violations


def sweep_graphs(analyser, options):
    runs, proved = Tally(), 0
    for index in range(options.graphs):
        tally, is_safe = try_graph(analyser, options.seed * 1_000_000 + index)
        proved += is_safe
        runs.add(tally)
    show(runs.violations)
    print(f"random graphs: {options.graphs:,}, proved safe: {proved:,}")
    report("runs of them", runs)
    return runs.violations


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="names to try; no graphs")
    parser.add_argument("--variations", type=int, default=150, help="edge calls for each name")
    parser.add_argument("--graphs", type=int, default=3000, help="random graphs")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    start = time.monotonic()
    with Analyser() as analyser:
        names = [name for name in analyser.names if re.search(options.only, name)]
        violations = sweep_operators(analyser, names, options)
        if not options.only:
            violations += sweep_graphs(analyser, options)
    seconds = time.monotonic() - start
    print(f"violations: {len(violations)} ({seconds:.0f} s, torch {torch.__version__})")
    return 1 if violations else 0


if __name__ == "__main__":
    sys.exit(main())

"""Prints the corpus figures that the scorers do not: repairs, reruns and the zoo's coverage."""

import json
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).with_name("corpus")))

import torch
import zoo
from case import find
from harness import FORMS, ROOT, check, check_file, save

CASES = ROOT / "tests" / "corpus" / "cases"


def numeric_results(folder, *options):
    forms = json.loads((CASES / "forms.json").read_text())
    for case in find([CASES]):
        weights = "saved" if getattr(case.source, "WEIGHTS_AS_SAVED", False) else "trained"
        ranges = [f"--range={name}={low}:{high}" for name, (low, high) in case.ranges.items()]
        for form in FORMS if case.fault in ("forward", "backward") else ():
            if form in forms[case.name]:
                arguments = "--select=range,nan", "--weights", weights, *ranges, *options
                report = check(case.model("Faulty"), case.example(), form, folder, *arguments)
                yield from (r for r in report.sarif["runs"][0]["results"] if r["level"] != "note")


def zoo_coverage(folder):
    for build in zoo.MODELS.values():
        for form in ("trace", "export"):
            torch.manual_seed(0)
            try:
                path = save(*build(), form, folder)
            except Exception:  # PyTorch cannot save it in that form.
                continue
            yield check_file(path, "--static").coverage


with tempfile.TemporaryDirectory() as scratch:
    proved = [r["properties"]["fixProvedSafe"] for r in numeric_results(Path(scratch), "--static")]
    print(f"repairs proved safe: {sum(proved)} of {len(proved)}")
    runs = [r["properties"]["runs"] for r in numeric_results(Path(scratch))]
    print(f"reruns for {len(runs)} findings: median {statistics.median(runs)}, worst {max(runs)}")
    covered = list(zoo_coverage(Path(scratch)))
    safe, risky = (sum(one[key] for one in covered) for key in ("provedSafe", "riskyOperations"))
    print(f"zoo, {len(covered)} archives: {safe} of {risky} risky operations proved safe")
    print("without a model:", sorted({op for one in covered for op in one["unmodelledOperators"]}))

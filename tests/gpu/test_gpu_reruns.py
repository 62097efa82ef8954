"""`check` and `run` on the device, from archives that were saved on the CPU."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
import torchvet as package
from corpus_cases import FOLDER, cases
from gpu_harness import DEVICE, ENVIRONMENT, ON_STAND_IN, needs_cuda, needs_device, waits_at_most
from harness import FORMS, ROOT, Report, save, torchvet
from torch import nn
from torch.utils._pytree import tree_leaves

pytestmark = needs_device

each_form = pytest.mark.parametrize("form", FORMS)


def on_device(command, path, *options):
    options = ("--device", DEVICE, "--format", "sarif", *options)
    return Report(torchvet(command, path, *options, cwd=ROOT, env=ENVIRONMENT))


def saved(model, example, form, folder):
    torch.save(example, folder / "example.pt")
    return save(model, example, form, folder), "--example", folder / "example.pt"


class Pinned(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 3)
        self.scale = torch.rand(3) + 1

    def forward(self, x):
        steps = torch.arange(3, device="cpu") + torch.ones(3) + torch.tensor([1.0, 2.0, 3.0])
        y = self.layer(x).cpu() * self.scale + steps.to(x.device) * x.shape[0]
        return y.tanh().to("cpu") + x.log()


@each_form
def test_rewrites_baked_devices_and_saves_witnesses_for_the_cpu(form, tmp_path):
    model = Pinned()
    given = saved(model, (torch.rand(2, 3) + 0.1,), form, tmp_path)
    report = on_device("check", *given, "--range=x=0:2", "--witness-dir", tmp_path)
    assert report.notices == []
    assert f"reruns are on {DEVICE}" in json.dumps(report.sarif)
    [finding] = [one for one in report.findings if one.witness]
    assert (finding.verdict, "x.log()" in finding.source) == ("confirmed", True)
    witness = torch.load(finding.witness, weights_only=True)
    assert {one.device.type for one in tree_leaves(witness) if torch.is_tensor(one)} == {"cpu"}
    assert package.replay(model, finding.witness)


def test_runs_a_batch(tmp_path):
    report = on_device("run", *saved(Pinned(), (torch.zeros(2, 3),), "trace", tmp_path))
    assert report.notices == []
    [finding] = [one for one in report.findings if one.verdict == "confirmed"]
    assert "x.log()" in finding.source


class Deep(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(3, 3) for _ in range(20))

    def forward(self, x):
        for layer in self.layers:
            x = layer(x).square().sqrt()
        return x


@pytest.mark.skipif(not ON_STAND_IN, reason="only the stand-in device counts its waits")
def test_a_run_waits_once_and_not_for_each_operator(tmp_path):
    path = save(Deep().requires_grad_(False), (torch.rand(2, 3),), "export", tmp_path)
    before = torch.ops.stand_in.waits()
    with waits_at_most(1):
        assert package.check(path, device=DEVICE, select="device").notices == []
    assert torch.ops.stand_in.waits() > before


class Unclamped(nn.Module):
    def forward(self, p, x):
        loss = F.binary_cross_entropy(p, torch.ones_like(p))
        return loss + (2 - x).log().sum()


def test_goes_on_after_an_assertion_has_ruined_the_device(tmp_path):
    given = saved(Unclamped(), (torch.rand(4), torch.rand(4) + 0.1), "export", tmp_path)
    options = (*given, "--range=p=0:2", "--range=x=0:2")
    report = on_device("check", *options)
    assert len(report.notices) == 1 and "later ones are on the CPU" in report.notices[0]
    on_cpu = Report(torchvet("check", *options, "--device=cpu", "--format=sarif", cwd=ROOT))
    assert report.all == on_cpu.all
    assert [finding.verdict for finding in report.findings] == ["confirmed"] * 2


def test_checks_a_module_that_is_on_the_device(tmp_path):
    model = nn.Linear(3, 3, bias=False).to(DEVICE)
    example = torch.rand(2, 3).to(DEVICE)
    report = package.check(
        model, example, lambda y: y.norm(dim=1).log().sum(), witness_dir=tmp_path
    )
    [finding] = [one for one in report.findings if one.witness]
    witness = torch.load(finding.witness, weights_only=True)
    assert {one.device.type for one in tree_leaves(witness) if torch.is_tensor(one)} == {"cpu"}
    assert {parameter.device for parameter in model.parameters()} == {torch.device(DEVICE)}


def test_names_the_devices_that_there_are():
    beyond = DEVICE.replace(":0", ":99")
    done = torchvet("check", Path(__file__), "--device", beyond, env=ENVIRONMENT)
    assert done.returncode == 2
    assert f"cannot run on {beyond}: torch finds only" in done.stderr


@needs_cuda
def test_auto_takes_the_gpu(tmp_path):
    done = torchvet("check", *saved(Pinned(), (torch.rand(2, 3),), "trace", tmp_path))
    assert "reruns are on cuda:0" in done.stdout


def corpus(*faults):
    return [case for case in cases() if case.fault in faults]


def test_confirms_the_numeric_cases_of_the_corpus(tmp_path):
    """Each case in one of its forms, and at the lines at which the CPU confirms it."""
    kept = json.loads((FOLDER / "forms.json").read_text())
    jobs = []
    for index, case in enumerate(corpus("forward", "backward")):
        if forms := [form for form in FORMS if form in kept[case.name]]:
            path = case.save("Faulty", forms[index % len(forms)], tmp_path)
            torch.save(case.example(), example := tmp_path / f"{case.name}.example.pt")
            options = [f"--range={name}={low}:{high}" for name, (low, high) in case.ranges.items()]
            options += ["--weights=saved"] * getattr(case.source, "WEIGHTS_AS_SAVED", False)
            jobs.append((path, "--example", example, *options))

    # The stand-in has no kernels for recurrent cells.
    excuse = re.compile("device-side assert|_thnn_fused" if ON_STAND_IN else "device-side assert")

    def confirmed(report):
        return {one.line for one in report.findings if one.verdict == "confirmed"}

    def outcome(job):
        there = on_device("check", *job)
        on_cpu = Report(torchvet("check", *job, "--device=cpu", "--format=sarif", cwd=ROOT))
        moves = [text for text in there.notices if "on the CPU" in text and not excuse.search(text)]
        return job[0].name, confirmed(there), confirmed(on_cpu), moves

    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(outcome, jobs))
    wrong = [str(one) for one in outcomes if one[1] != one[2] or one[3]]
    assert not wrong, "\n".join(wrong)
    # The CPU misses one case too; see docs/measurements.md.
    assert sum(bool(one[1]) for one in outcomes) >= len(jobs) - 1 > 0


@needs_cuda
def test_the_device_cases_of_the_corpus_fail_and_their_twins_do_not():
    def outcome(case, twin):
        try:
            case.model(twin).to(DEVICE)(*(x.to(DEVICE) for x in case.example()))
        except (RuntimeError, TypeError) as error:
            return "mixes devices" if re.search("(?i)cuda|same device", str(error)) else str(error)
        return "runs"

    chosen = corpus("device")
    outcomes = {case.name: (outcome(case, "Faulty"), outcome(case, "Fixed")) for case in chosen}
    assert outcomes == {case.name: ("mixes devices", "runs") for case in chosen} != {}

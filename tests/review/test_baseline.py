"""Known findings do not fail a check, and new ones do."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import torchvet
from review_harness import BLOCKED, LOG, MODEL, rules_of
from torch import nn

KNOWN = "--baseline", "known.json"
UPDATE = *KNOWN, "--update-baseline"
SPARE_LAYER = "        self.spare = nn.Linear(4, 4)\n"
NEW_FAULT = "return self.head(hidden)", "return self.head(hidden).acos()"


def listed(project):
    models = json.loads((project.root / "known.json").read_text())["models"]
    return {name: sorted(entry["rule"] for entry in entries) for name, entries in models.items()}


def test_known_findings_are_counted_and_a_new_one_fails(project):
    project.save()
    assert project.run("check", "net.pt").returncode == 1
    assert project.run("check", "net.pt", *UPDATE).returncode == 0
    done = project.run("check", "net.pt", *KNOWN)
    assert done.returncode == 0
    assert done.stdout.splitlines()[-1].startswith("no new findings, 2 in the baseline;")

    project.edit(*NEW_FAULT)
    project.save()
    report = project.check("net.pt", *KNOWN)
    assert (report.status, [finding.line for finding in report.findings]) == (1, [13])
    assert report.coverage["inBaseline"] == 2


def test_moved_lines_and_another_working_directory_change_nothing(project):
    project.save("out/net.pt")
    project.write("torchvet.toml", 'baseline = "known.json"')
    project.run("check", "out/net.pt", "--update-baseline")
    before = (project.root / "known.json").read_text()
    assert str(project.root) not in before
    project.edit("import torch\n", "import torch\n\n\n")
    project.save("out/net.pt")
    assert project.check("net.pt", cwd="out").status == 0
    project.run("check", "net.pt", "--update-baseline", cwd="out")
    assert (project.root / "known.json").read_text() == before


def test_an_update_replaces_only_what_was_checked(project):
    for name in ("a.pt", "b.pt", "c.pt"):
        project.save(name)
    project.run("check", ".", *UPDATE)
    project.edit("torch.log(x)", "x")
    project.save("a.pt")
    project.write("model.py", MODEL)
    project.write("b.pt", "damaged")
    assert project.run("check", "a.pt", "b.pt", *UPDATE, "--select", "range").returncode == 2
    assert listed(project) == {"a.pt": [BLOCKED], "b.pt": [BLOCKED, LOG], "c.pt": [BLOCKED, LOG]}
    # What was mended in one model is new when it comes back, though others still have it.
    shutil.copy("c.pt", "a.pt")
    assert project.rules("a.pt", *KNOWN) == {LOG}
    shutil.copy("c.pt", "renamed.pt")
    assert project.rules("renamed.pt", *KNOWN) == set()


def test_fewer_tensors_stay_known_and_others_are_new(project):
    model, example = project.build()
    options = {"baseline": "known.json", "select": "gradient/frozen-parameter"}
    model.head.requires_grad_(False)
    torchvet.check(model, example, update_baseline=True, **options)
    model.head.bias.requires_grad_(True)
    report = torchvet.check(model, example, **options)
    assert (report.findings, report.in_baseline) == ([], 1)
    model.body.bias.requires_grad_(False)
    with pytest.raises(torchvet.FindingsError, match="body.bias"):
        torchvet.check(model, example, **options).raise_on_findings()


def test_a_known_note_that_turns_into_an_error_is_new(project):
    project.save()
    project.run("check", "net.pt", *UPDATE)
    project.write("known.json", Path("known.json").read_text().replace('"error"', '"note"'))
    assert project.rules("net.pt", *KNOWN) == {LOG, BLOCKED}


def test_python_and_the_command_share_a_baseline(project):
    project.save()
    project.write("torchvet.toml", 'baseline = "known.json"')
    project.run("check", "net.pt", "--update-baseline")
    assert torchvet.check("net.pt").in_baseline == 2
    assert rules_of(torchvet.check("net.pt", baseline=False)) == {LOG, BLOCKED}
    torchvet.check(*project.build(), name="live", update_baseline=True).raise_on_findings()
    assert listed(project) == {"live": [BLOCKED, LOG], "net.pt": [BLOCKED, LOG]}


@pytest.mark.parametrize("resave", [bytes, lambda b: b"\xef\xbb\xbf" + b.replace(b"\n", b"\r\n")])
def test_a_baseline_of_version_1_opens(project, resave):
    project.save()
    project.write("known.json", resave(Path(__file__).with_name("baseline_1.json").read_bytes()))
    report = torchvet.check("net.pt", baseline="known.json")
    assert (report.findings, report.in_baseline) == ([], 2)


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ('{"version": "2.1.0", "runs": []}', "no torchvet baseline"),
        ('{"format": "torchvet-baseline", "version": 2}', "upgrade torchvet"),
        ('{\n<<<<<<< HEAD\n"format": 1', "merge conflict"),
        ('{\n"format": ', "line 2"),
    ],
)
def test_a_bad_baseline_is_refused_and_never_replaced(project, content, says):
    project.write("known.json", content)
    assert says in project.refusal("net.pt", *UPDATE)
    assert Path("known.json").read_text() == content


def test_a_missing_baseline_gets_advice(project):
    assert "write it with --update-baseline" in project.refusal("net.pt", *KNOWN)
    assert "with --baseline" in project.refusal("net.pt", "--update-baseline")
    assert "would overwrite" in project.refusal("net.pt", *UPDATE, "--output", "known.json")


@pytest.mark.parametrize("form", ["trace", "script", "export"])
def test_the_whole_statement_counts_and_its_wrapping_does_not(project, form):
    name = project.save("net.pt2" if form == "export" else "net.pt", form).name
    project.run("check", name, *UPDATE)
    project.edit("torch.log(x)", "torch.log(  # wrapped\n            x,\n        )")
    project.save(name, form)
    assert project.rules(name, *KNOWN) == set()
    project.edit("            x,", "            x - 5,")
    project.save(name, form)
    assert project.rules(name, *KNOWN) == {LOG}


def test_a_model_without_code_of_its_own_stays_known(project):
    model, options = nn.Linear(4, 1), {"loss": nn.BCELoss(), "target": torch.rand(8, 1)}
    model.bias.data.fill_(0.5)
    options["baseline"] = "known.json"
    torchvet.check(model, torch.zeros(8, 4), update_baseline=True, **options)
    report = torchvet.check(model, torch.zeros(8, 4), **options)
    assert not report.findings and report.in_baseline > 0


def test_a_copy_of_the_source_in_another_folder_is_new(project):
    project.save()
    project.run("check", "net.pt", *UPDATE)
    project.write("copy/model.py", MODEL)
    project.run("check", "model.py:build", *UPDATE)
    assert project.rules("copy/model.py:build", *KNOWN) == {LOG, BLOCKED}


def test_a_renamed_archive_keeps_findings_without_a_line(project):
    project.edit("        super().__init__()\n", "        super().__init__()\n" + SPARE_LAYER)
    project.save("v1.pt2", "export")
    assert "gradient/unused-parameter" in project.rules("v1.pt2")
    project.run("check", "v1.pt2", *UPDATE)
    shutil.move("v1.pt2", "v2.pt2")
    assert project.rules("v2.pt2", *KNOWN) == set()


def test_a_source_that_is_gone_is_named(project):
    project.save()
    (project.root / "model.py").unlink()
    assert any("model.py was not found" in text for text in project.check("net.pt").notices)
    assert "is no folder" in project.refusal("net.pt", "--source-root", "nope")

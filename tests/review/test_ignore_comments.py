"""Comments on every kind of model. tests/unit/ignore_comments.cpp has the ways to type them."""

import sys

import pytest
import torch
import torchvet
from harness import FORMS
from review_harness import BLOCKED, LOG, rules_of

LINE = "logs = torch.log(x)"
SPREAD = "logs = torch.log(\n            x\n        )  # noqa: E501  # torchvet: ignore[nan, range]"


@pytest.mark.parametrize("form", FORMS)
def test_a_comment_holds_for_its_whole_statement_in_an_archive(project, form):
    project.edit(LINE, SPREAD)
    project.save(form=form)
    done = project.run("check", "net.pt", "--input", "x=float32[3,4]")
    assert done.stdout.startswith(f"error[{BLOCKED}]")
    assert done.stdout.splitlines()[-1].startswith("1 error, 1 ignored by comment;")


@pytest.mark.parametrize("form", FORMS)
def test_a_comment_that_is_added_or_removed_needs_no_new_archive(project, form):
    project.edit(LINE, f"{LINE}  # torchvet: ignore")
    project.save(form=form)
    project.edit("  # torchvet: ignore", "")
    project.edit(".detach()", f".detach()  # torchvet: ignore[{BLOCKED}]")
    assert project.rules("net.pt", "--input", "x=float32[3,4]") == {LOG}


def test_a_script_follows_its_moved_line_or_else_its_own_copy(project):
    project.edit(LINE, f"{LINE}  # torchvet: ignore")
    project.save(form="script")
    project.edit("        hidden =", "        # torchvet: ignore[gradient]\n        hidden =")
    project.edit("import torch\n", "import torch\n\n\n\n")
    assert project.rules("net.pt") == set()
    (project.root / "model.py").unlink()
    assert project.rules("net.pt") == {BLOCKED}


def test_a_live_model_obeys_comments_outside_the_working_directory(project, monkeypatch):
    project.edit(LINE, SPREAD)
    monkeypatch.chdir(project.write("elsewhere/file", "").parent)
    report = torchvet.check(*project.build())
    assert (rules_of(report), report.ignored_by_comment) == ({BLOCKED}, 1)


@pytest.mark.parametrize(
    ("folder", "left"), [("site-packages", {BLOCKED}), ("own", {LOG, BLOCKED})]
)
def test_a_caller_speaks_only_for_an_installed_package(project, monkeypatch, folder, left):
    path = project.write(f"{folder}/helper.py", "def logs(x):\n    return x.log()\n")
    monkeypatch.syspath_prepend(path.parent)
    project.edit("import torch\n", "import helper\nimport torch\n")
    project.edit(LINE, "logs = helper.logs(x)  # torchvet: ignore")
    try:
        assert rules_of(torchvet.check(*project.build())) == left
    finally:
        del sys.modules["helper"]


@pytest.mark.parametrize("comments", [("# torchvet: ignore", ""), ("", "# torchvet: ignore")])
def test_each_call_of_an_installed_package_is_a_finding_of_its_own(project, monkeypatch, comments):
    path = project.write("site-packages/helper.py", "def logs(x):\n    return x.log()\n")
    monkeypatch.syspath_prepend(path.parent)
    project.edit("import torch\n", "import helper\nimport torch\n")
    calls = "logs = helper.logs(x)  {}\n        logs += helper.logs(2 * x)  {}"
    project.edit(LINE, calls.format(*comments))
    try:
        report = torchvet.check(*project.build(), select="range")
    finally:
        del sys.modules["helper"]
    assert (len(report.findings), report.ignored_by_comment) == (1, 1)


def test_another_rule_or_a_misspelt_one_hides_nothing(project):
    project.edit(LINE, f"{LINE}  # torchvet: ignore[range/mising-clamp, gradient]")
    report = torchvet.check(project.build()[0], torch.rand(3, 4))
    assert rules_of(report) == {LOG, BLOCKED}
    (notice,) = report.notices
    assert "model.py:11" in notice
    assert f"did you mean {LOG}?" in notice

"""SARIF as a code review gets it."""

import shutil

import pytest
import torchvet as package
from harness import FORMS, save, torchvet
from projects import EXAMPLE, NET, accepted_run, within, write_module

CLAMP, UNUSED = "range/missing-clamp", "gradient/unused-parameter"
OWN = """\
import torch
class Own(torch.nn.Module):
    def forward(self, x):
        return 2 * self.net(x)
"""


def check(*arguments, cwd):
    done = torchvet("check", *arguments, "--static", "--format", "sarif", cwd=cwd)
    assert done.stdout, done.stderr
    return accepted_run(done.stdout)


def result_of(run, rule=CLAMP):
    return next(result for result in run["results"] if result["ruleId"] == rule)


def uri_of(result):
    return result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]


def marked(location, root):
    """The text of the real file that the region covers."""
    place = location["physicalLocation"]
    region = place["region"]
    lines = (root / place["artifactLocation"]["uri"]).read_text("utf-8-sig").splitlines()
    return lines[region["startLine"] - 1][region["startColumn"] - 1 : region["endColumn"] - 1]


def archive_of(path, form, folder, source=NET):
    folder.mkdir(parents=True, exist_ok=True)
    return save(write_module(path, source).Net(), EXAMPLE, form, folder)


@pytest.mark.parametrize("form", FORMS)
def test_an_archive_from_another_machine_points_into_this_checkout(form, tmp_path):
    archive = archive_of(tmp_path / "theirs/work/nets/net.py", form, tmp_path / "downloads")
    here = (tmp_path / "theirs/work").rename(tmp_path / "checkout")
    (here / "net.py").write_text("print('another file of that name')\n")
    run = check(archive, "--source-root", here, cwd=tmp_path)
    assert run["results"] == check(archive, cwd=here)["results"]

    result = result_of(run)
    assert uri_of(result) == "nets/net.py"
    expression = "torch.log(p)" if form == "script" else "größe = -torch.log(p)"
    assert marked(result["locations"][0], here) == expression

    steps = [step["location"] for step in result["codeFlows"][0]["threadFlows"][0]["locations"]]
    assert steps[0]["message"]["text"].startswith("input `x` in ")
    assert "self.body(x)" in marked(steps[0], here)
    assert steps[-2]["message"]["text"] == "softmax gives [0, 1]"
    assert "softmax(logits, dim=1)" in marked(steps[-2], here)
    assert steps[-1]["physicalLocation"] == result["locations"][0]["physicalLocation"]


@pytest.mark.parametrize("form", FORMS)
def test_another_file_of_the_same_name_is_not_blamed(form, tmp_path):
    archive = archive_of(tmp_path / "library/net.py", form, tmp_path / "project")
    (tmp_path / "project/net.py").write_text("pass\n" * 40)
    run = check(archive, cwd=tmp_path / "project")
    assert uri_of(result_of(run)) == (tmp_path / "library/net.py").as_uri()


def test_uris_start_at_the_repository_from_any_of_its_folders(tmp_path):
    (tmp_path / ".git").mkdir()
    archive_of(tmp_path / "team/my nets/net.py", "script", tmp_path / "team/out")
    run = check("out/script.pt", cwd=tmp_path / "team")
    assert uri_of(result_of(run)) == "team/my%20nets/net.py"
    assert uri_of(result_of(run, UNUSED)) == "team/out/script.pt"


def test_an_installed_copy_stands_for_the_repositorys_package(tmp_path):
    model = write_module(tmp_path / "repository/own.py", OWN).Own()
    model.net = write_module(tmp_path / "env/site-packages/nets/net.py").Net()
    archive = save(model, EXAMPLE, "export", tmp_path)
    shutil.copytree(tmp_path / "env/site-packages/nets", tmp_path / "repository/src/nets")
    assert uri_of(result_of(check(archive, cwd=tmp_path / "repository"))) == "src/nets/net.py"


@pytest.mark.parametrize("call", ["(p * 1).log()", "p.mul(1).rsqrt()", "p.reciprocal()"])
def test_a_region_ends_with_the_method_call(call, tmp_path):
    source = NET.replace("-torch.log(p)", f"{call} + 1")
    run = check(archive_of(tmp_path / "net.py", "script", tmp_path, source), cwd=tmp_path)
    assert call.lstrip("(") in marked(result_of(run)["locations"][0], tmp_path) in call


def saved_run(report, path):
    report.save(path)
    return accepted_run(path.read_text())


def test_a_fault_inside_a_library_stands_at_the_users_call(tmp_path, monkeypatch):
    library = write_module(tmp_path / ".venv/site-packages/nets/net.py")
    model = write_module(tmp_path / "own.py", OWN).Own()
    model.net = library.Net()
    monkeypatch.chdir(tmp_path)
    result = result_of(saved_run(package.check(model, EXAMPLE, static=True), tmp_path / "a.sarif"))
    assert "self.net(x)" in marked(result["locations"][0], tmp_path)
    assert "It happens at net.py:15." in result["message"]["text"]
    assert "torch.log(p)" in marked(result["relatedLocations"][-1], tmp_path)


def test_a_finding_without_a_line_has_a_file_of_the_project(tmp_path, monkeypatch):
    model = write_module(tmp_path / "net.py").Net()
    monkeypatch.chdir(tmp_path)
    run = saved_run(package.check(model, EXAMPLE, static=True), tmp_path / "a.sarif")
    assert uri_of(result_of(run, UNUSED)) == "net.py"
    assert uri_of(result_of(check("net.py:build", cwd=tmp_path), UNUSED)) == "net.py"


@pytest.mark.parametrize("form", FORMS)
def test_fingerprints_survive_moved_lines_and_another_checkout(form, tmp_path):
    def fingerprints(folder, source):
        archive = archive_of(tmp_path / folder / "net.py", form, tmp_path / folder, source)
        return list(within(check(archive, cwd=archive.parent), "primaryLocationLineHash"))

    before = fingerprints("before", NET)
    assert len(set(before)) == 2
    moved = "\ufeff# A header.\n\n\n" + NET.replace("    ", "\t").replace(
        "log(p)", "log( p )  # hm"
    )
    assert fingerprints("after", moved.replace("\n", "\r\n")) == before
    changed = fingerprints("changed", NET.replace("torch.log(p)", "torch.log2(p)"))
    assert len(set(changed) & set(before)) == 1


def test_assumptions_and_failures_are_notifications(tmp_path):
    archive = archive_of(tmp_path / "net.py", "script", tmp_path)
    (tmp_path / "broken.pt").write_text("no archive")
    (invocation,) = check(archive.name, "broken.pt", cwd=tmp_path)["invocations"]
    said = [(n["level"], n["message"]["text"]) for n in invocation["toolExecutionNotifications"]]
    assert not invocation["executionSuccessful"]
    assert any(level == "note" and "script.pt: assuming `x`" in text for level, text in said)
    assert any(level == "error" and text.startswith("broken.pt: ") for level, text in said)


def test_help_is_what_explain_prints(tmp_path):
    run = check(archive_of(tmp_path / "net.py", "script", tmp_path), cwd=tmp_path)
    rule = run["tool"]["driver"]["rules"][result_of(run)["ruleIndex"]]
    page = torchvet("explain", CLAMP).stdout
    assert page.endswith(f"{rule['shortDescription']['text']}\n\n{rule['help']['markdown']}\n")

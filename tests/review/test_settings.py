"""torchvet.toml and [tool.torchvet]."""

import json
import re
from pathlib import Path

import pytest
import torch
import torchvet
from harness import ROOT, Report
from review_harness import BLOCKED, LOG, rules_of


def test_settings_of_version_1_open(project):
    for name in ("positive.pt", "a_static.pt", "plain.pt", "old/net.pt"):
        project.save(f"exports/{name}")
    project.write("torchvet.toml", Path(__file__).with_name("settings_1.toml").read_text())
    done = project.run("check", cwd="exports")
    assert (done.returncode, done.stdout, done.stderr) == (1, "", "")
    run = json.loads(Path("reports/torchvet.sarif").read_text())["runs"][0]
    found = {
        (Path(one["analysisTarget"]["uri"]).name, one["ruleId"], one["properties"]["verdict"])
        for one in run["results"]
    }
    assert found == {
        ("a_static.pt", LOG, "possible"),
        ("a_static.pt", "range/output", "possible"),
        ("plain.pt", LOG, "confirmed"),
        ("plain.pt", BLOCKED, "confirmed"),
    }
    # Another kind of report does not go to the file that was named for SARIF.
    assert "no findings" in project.run("check", "exports/positive.pt", "--format", "text").stdout


@pytest.mark.parametrize(
    "content",
    [
        '\ufeffignore = ["gradient"]\r\n[range]\r\nx = [0.5, 1]  # größer\r\n',
        "ignore = 'nan, gradient'\nrange.x = '0.5:1'\nfail_on = 'Note'",
        '[tool.other]\na = 1\n[tool.torchvet]\nselect = "range"\nrange = ["x=0.5:1"]',
        "[models.net.pt]\nignore = ['gradient/*']\nrange = { x = [0.5, inf] }",
        "range.x = [-1, 1]\n[models.'./*.pt']\nrange.x = [1, 2]\n[models.'**/net.pt']\n"
        "frozen = 'body'",
    ],
)
def test_ways_to_write_the_same_settings(project, content):
    project.save()
    project.write("torchvet.toml", content)
    assert project.rules("net.pt") == set()


def test_the_nearest_file_with_settings_counts_up_to_the_repository(project):
    path = project.save()
    project.write("pyproject.toml", '[tool.ruff]\nfix = 1\n[tool.torchvet]\nignore = ["range"]')
    project.write("sub/pyproject.toml", '[project]\nname = "sub"\n[tool.torchnet]\na = 1')
    project.write("sub/deep/pyproject.toml", "{{ a template }}")
    assert project.rules(path, cwd="sub/deep") == {BLOCKED}
    assert project.rules(path, "--no-config") == {BLOCKED, LOG}
    project.write("torchvet.toml", 'ignore = ["gradient"]')
    assert project.rules(path, cwd="sub") == {LOG}
    assert project.rules(path, "--config", "pyproject.toml") == {BLOCKED}
    (project.root / "sub" / ".git").mkdir()
    assert project.rules(path, cwd="sub") == {BLOCKED, LOG}


def test_the_command_line_wins(project):
    project.save()
    project.write(
        "torchvet.toml", 'static = true\nignore = "gradient"\n[models."net.pt"]\nrange.x = [1, 2]'
    )
    assert project.rules("net.pt", "--select", "gradient") == {BLOCKED}
    verdicts = [
        project.check("net.pt", "--range", "x=0:1", "--ignore", "nan", *more).findings[0].verdict
        for more in ((), ("--no-static",))
    ]
    assert verdicts == ["possible", "confirmed"]


def test_an_ignored_fault_does_not_come_back_under_another_rule(project):
    project.save()
    torch.save(-torch.ones(3, 4), "bad.pt")
    for example in ((), ("--example", "bad.pt")):
        assert (
            project.check("net.pt", "--select", "nan", "--witness-dir", "kept", *example).all == []
        )
    assert not Path("kept").exists()


def test_a_checked_run_takes_the_settings_and_is_never_static(project):
    project.save()
    project.write("torchvet.toml", "static = true\nselect = 'range'")
    torch.save(-torch.ones(3, 4), "bad.pt")
    report = Report(project.run("run", "net.pt", "--example", "bad.pt", "--format", "sarif"))
    assert [(found.rule, found.verdict) for found in report.findings] == [(LOG, "confirmed")]


def test_paths_are_relative_to_the_file(project):
    project.save()
    torch.save(-torch.ones(3, 4), project.write("ci/batch.pt", ""))
    project.write("ci/vet.toml", 'targets = "../*.pt"\nexample = "batch.pt"\nwitness-dir = "kept"')
    assert LOG in project.rules("--config", "ci/vet.toml")
    (witness,) = Path("ci/kept").iterdir()
    assert torch.load(witness)["inputs"][0].equal(-torch.ones(3, 4))


@pytest.mark.parametrize("pattern", ["out/**/*.pt", "**/*.pt", "out/**.pt", "out/**", "out/"])
def test_targets_are_found_at_any_depth(project, pattern):
    names = ["out/a.pt", "out/b/c/d.pt", "out/b/e.pt"]
    for name in names:
        project.save(name)
    project.write("torchvet.toml", f"targets = ['{pattern}']\nstatic = true")
    covered = project.check().sarif["runs"][0]["properties"]["coverage"]
    assert [model["target"] for model in covered] == names


def test_python_reads_the_same_file(project):
    project.write(
        "pyproject.toml",
        "[tool.torchvet]\nstatic = true\nfail-on = 'error'\nexample = 'only_for_archives.pt'\n"
        "[tool.torchvet.models.Net]\nignore = 'gradient'",
    )
    subject = project.build()
    report = torchvet.check(*subject)
    assert [(found.rule, found.level) for found in report.findings] == [(LOG, "warning")]
    report.raise_on_findings()
    assert torchvet.check(*subject, static=False).findings[0].verdict == "confirmed"
    assert rules_of(torchvet.check(*subject, name="other")) == {LOG, BLOCKED}
    assert rules_of(torchvet.check(*subject, config=False)) == {LOG, BLOCKED}
    with pytest.raises(torchvet.InputError, match="vet.toml:1: there is no setting `statik`"):
        torchvet.check(*subject, config=project.write("vet.toml", "statik = true"))


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ("\nfailon = 'error'", ":2: there is no setting `failon`; did you mean fail-on?"),
        ("fail-on = 'eror'", ":1: fail-on cannot be `eror`; did you mean error?"),
        (
            "ignore = [\n'nan',\n'missing-clamp']",
            f":3: there is no rule `missing-clamp`; did you mean {LOG}?",
        ),
        ("select = 'gradeint'", "did you mean gradient?"),
        ("[models.a]\nranges.x = [0, 1]", ":2: there is no setting `ranges`; did you mean range?"),
        ("[model.a]\nstatic = true", ":1: there is no setting `model`; did you mean models?"),
        ("[models.a]\nbaseline = 'b'", ":2: `baseline` holds for all models"),
        ("[[models]]\npath = 'a'", ':1: write a model\'s settings under [models."NAME"]'),
        ("[range]\nx = [2, 1]", ":2: range x=2:1 is empty"),
        ("range = [0, 1]", ":1: range 0:1 is not of the form NAME=LOW:HIGH"),
        ("static = 'yes'", ":1: static cannot be `yes`"),
        ("timeout = -1", ":1: timeout -1 is no whole number"),
        ("baseline = true", ":1: this is no value of `baseline`"),
        ("update-baseline = true", "give --update-baseline on the command line"),
        ("fail-on = 'note'\nfail_on = 'error'", ":2: `fail-on` is set twice"),
        ("[tool.torch-vet]\nstatic = true", "did you mean [tool.torchvet]?"),
        ("static = true\n[tool.torchvet]", ":1: `static` stands outside [tool.torchvet]"),
        ("version = 2\nfuture = 1", "upgrade"),
        ("\nweights = saved", ":2: it is not valid TOML"),
        ("static = true".encode("utf-16"), "UTF-8"),
        ("output = 'torchvet.toml'", "would overwrite torchvet.toml"),
    ],
)
def test_a_mistake_is_named_with_its_line(project, content, says):
    project.write("torchvet.toml", content)
    assert says in project.refusal("net.pt")


def test_a_misspelt_model_gets_a_suggestion(project):
    project.save()
    project.write("torchvet.toml", 'targets = ["."]\n[models."nett.pt"]\nstatic = true')
    assert (
        "toml:2: `nett.pt` is none of the targets; did you mean net.pt?"
        in project.run("check").stderr
    )


def test_frozen_must_match_a_parameter(project):
    project.save()
    says = "frozen `bodi` matches no parameter; did you mean `body`?"
    assert says in project.refusal("net.pt", "--frozen", "bodi")
    for subject in (["net.pt"], project.build()):
        with pytest.raises(torchvet.InputError, match=re.escape(says)):
            torchvet.check(*subject, frozen="bodi")


def test_a_setting_that_does_not_fit_the_model_names_its_file(project):
    project.save()
    project.write("torchvet.toml", "range.image = [0, 1]")
    assert "(it is set in torchvet.toml)" in project.refusal("net.pt")
    with pytest.raises(torchvet.InputError, match="`image`.* set in torchvet.toml"):
        torchvet.check(*project.build())


def test_the_manual_has_every_option_and_its_settings_work(project):
    manual = (ROOT / "docs" / "command-line.md").read_text()
    for option in re.findall(r"--[a-z-]+", project.run("check", "--help").stdout):
        assert option in manual
    for page in ("settings.md", "code-review.md"):
        for example in re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S):
            project.write("torchvet.toml", example)
            assert "absent.pt: cannot read it" in project.refusal("absent.pt", "--baseline", "")


def test_two_stars_may_stand_for_no_folder(project):
    project.save("exports/net.pt")
    project.write("torchvet.toml", '[models."exports/**/net.pt"]\nselect = ["range"]')
    assert project.rules("exports/net.pt") == {LOG}


@pytest.mark.parametrize(
    ("name", "start"), [("r.sarif", "{"), ("r.HTML", "<!"), ("r.log", "error")]
)
def test_the_outputs_extension_chooses_the_format(project, name, start):
    project.save()
    project.run("check", "net.pt", "-o", name)
    assert (project.root / name).read_text().startswith(start)
    project.run("check", "net.pt", "-o", name, "--format", "text")
    assert (project.root / name).read_text().startswith("error")

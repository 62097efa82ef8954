"""The command's options, exit statuses and reports."""

import json
import re
import runpy

import pytest
import torch
from harness import ROOT, check_file, save, torchvet

SCHEMA = ROOT.parent / "shared" / "sarif-schema-2.1.0.json"
DEMO = "--input", "image=float32[8,3,16,16]", "--range", "image=0:255"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    torch.manual_seed(0)
    source = runpy.run_path(str(ROOT / "examples" / "four_faults.py"), run_name="four_faults")
    return save(source["Classifier"](), None, "script", tmp_path_factory.mktemp("demo"))


def test_the_demo_has_one_error_of_each_family(demo):
    report = check_file(demo, *DEMO)
    assert report.status == 1
    assert {finding.level for finding in report.findings} == {"error"}
    assert sorted(report.rules) == [
        "device/unregistered-tensor",
        "gradient/blocked",
        "nan/gradient",
        "range/missing-clamp",
    ]
    assert {finding.file for finding in report.findings} == {"examples/four_faults.py"}


@pytest.mark.skipif(not SCHEMA.exists(), reason="the OASIS schema is not beside the checkout")
def test_sarif_is_valid(demo, tmp_path):
    import jsonschema

    done = torchvet(
        "check", demo, tmp_path / "absent.pt", *DEMO, "--format", "sarif", "--witness-dir", tmp_path
    )
    jsonschema.validate(json.loads(done.stdout), json.loads(SCHEMA.read_text()))
    assert done.returncode == 2
    assert len(json.loads(done.stdout)["runs"][0]["results"]) == 4


def test_select_ignore_and_fail_on(demo):
    assert check_file(demo, *DEMO, "--select", "gradient").rules == ["gradient/blocked"]
    options = *DEMO, "--static", "--ignore", "device,gradient/blocked"
    assert check_file(demo, *options).status == 1
    assert check_file(demo, *options, "--fail-on", "error").status == 0


def test_output_goes_to_a_file_and_never_over_the_model(demo, tmp_path):
    done = torchvet("check", demo, *DEMO, "--output", tmp_path / "new" / "report.txt")
    assert (done.returncode, done.stdout) == (1, "")
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["report.txt"]
    assert (tmp_path / "new" / "report.txt").read_text() == torchvet("check", demo, *DEMO).stdout
    before = demo.read_bytes()
    assert torchvet("check", demo, "--output", demo).returncode == 2
    assert demo.read_bytes() == before


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (("--range", "image=1"), "NAME=LOW:HIGH"),
        (("--range", "image=2:1"), "lower end first"),
        (("--input", "image=float33[2]"), "expected a dtype"),
        (("--select", "nan/gradiant"), "did you mean nan/gradient"),
        (("--output-range", "nowhere=0:1"), "`nowhere`"),
        (("--weights", "new"), "--weights"),
        (("--formt", "sarif"), "no option `--formt` for check; did you mean --format?"),
        (("--failon=note",), "no option `--failon` for check; did you mean --fail-on?"),
    ],
)
def test_a_bad_option_exits_2_with_one_line(demo, options, says):
    done = torchvet("check", demo, *options)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert says in done.stderr


def test_a_misspelt_command_gets_a_suggestion(demo):
    done = torchvet("chek", demo)
    assert done.returncode == 2 and "no command `chek`; did you mean check?" in done.stderr


def test_inspect_prints_every_values_range(demo):
    lines = torchvet("inspect", demo, "--ir", *DEMO).stdout.splitlines()
    nodes = [line for line in lines if re.match(r"\s+%\d+ = aten", line)]
    assert len(nodes) > 10
    assert all("  // " in line for line in nodes)
    assert next(line for line in nodes if "aten.softmax" in line).endswith("// [0, 1]")


def test_explain_has_a_page_for_each_rule_that_the_docs_list():
    names = [line.split()[0] for line in torchvet("explain").stdout.splitlines()]
    listed = re.findall(r"^\| `(\w+/[\w-]+)`", (ROOT / "docs" / "findings.md").read_text(), re.M)
    assert names == listed
    for name in names:
        assert torchvet("explain", name).stdout.startswith(f"# {name} (")

"""Names, paths and source lines stay text in every format."""

import os
import re

import pytest
import torchvet as package
from harness import save, torchvet
from playwright.sync_api import expect
from projects import EXAMPLE, NET, accepted_run, within, write_module
from torch import nn

MARKUP = "</script><b id=bold>\"'&amp;[a](b)<!--"
ESCAPES = "\x1b[31m\x9b2J\u202e"
SHOWN = r"\x1b[31m\xc2\x9b2J\xe2\x80\xae"
FOLDER = "<b id=bold>\x1b[2J #%'"
CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = NET.replace("-torch.log(p)", f"-torch.log(p)  # {MARKUP}{ESCAPES}")
    net = write_module(tmp_path / FOLDER / "net.py", source).Net()
    net.add_module(MARKUP + ESCAPES, nn.Linear(1, 1))
    return net


@pytest.fixture
def report(model):
    return package.check(model, EXAMPLE, static=True)


def test_in_text(report):
    assert not CONTROL.search(str(report))
    assert f"`{MARKUP}{SHOWN}.weight`" in str(report)
    assert f"# {MARKUP}{SHOWN}" in str(report)


def test_in_sarif(report, tmp_path):
    report.save(tmp_path / "report.sarif")
    text = (tmp_path / "report.sarif").read_text()
    run = accepted_run(text)
    assert not CONTROL.search(text)
    for message in within(run, "message"):
        assert list(message) == ["text"]
        assert not CONTROL.search(message["text"]) and "](" not in message["text"]
    assert not any("bold" in markdown for markdown in within(run, "markdown"))
    assert f"{MARKUP}{ESCAPES}.weight" in within(run, "fullyQualifiedName")
    assert "%3Cb%20id%3Dbold%3E%1B%5B2J%20%23%25%27/net.py" in within(run, "uri")


@pytest.mark.parametrize("in_notebook", [False, True])
def test_in_the_page(report, visit, tmp_path, in_notebook):
    path = tmp_path / "report.html"
    report.save(path)
    if in_notebook:
        path.write_text("<meta charset=utf-8>" + report._repr_html_())
    assert set(CONTROL.findall(path.read_text())) <= {"\x01"}  # dagre's own source has that one
    page = visit(path)
    frame = page.frames[-1]
    expect(frame.locator(".source .fault")).to_contain_text(f"# {MARKUP}{SHOWN}")
    expect(frame.locator(".source .file")).to_have_text(r"<b id=bold>\x1b[2J #%'/net.py")
    expect(frame.locator(".tree")).to_contain_text(MARKUP + SHOWN)
    assert page.locator("#bold").count() == frame.locator("#bold").count() == 0


@pytest.mark.parametrize("options", [(), ("--ir",)])
def test_in_inspect(model, tmp_path, options):
    done = torchvet("inspect", save(model, EXAMPLE, "export", tmp_path), *options)
    assert "</script><b id=bold>" in done.stdout
    assert not CONTROL.search(done.stdout)


def test_in_the_table_of_a_live_model(model):
    lines = str(package.tensors(model)).splitlines()
    assert any(line.startswith(f"{MARKUP}{SHOWN}.weight") for line in lines)


def test_files_that_are_not_utf_8(visit, tmp_path):
    source = ("# coding: latin-1\n" + NET).encode("latin-1")
    archive = save(write_module(tmp_path / "net.py", source).Net(), EXAMPLE, "trace", tmp_path)
    archive = archive.rename(tmp_path / os.fsdecode(b"caf\xe9.pt"))

    def printed(kind):  # Decoding is strict.
        return torchvet("check", archive, "--static", "--format", kind, cwd=tmp_path).stdout

    assert "gr\ufffd\ufffde = -torch.log(p)" in printed("text")
    assert "caf%E9.pt" in within(accepted_run(printed("sarif")), "uri")
    (tmp_path / "report.html").write_text(printed("html"))
    expect(visit(tmp_path / "report.html").locator("h1")).to_contain_text("caf\ufffd.pt")

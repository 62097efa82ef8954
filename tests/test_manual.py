"""Runs the docs' examples in a small project, and follows their links."""

import re
import runpy
import shlex

import pytest
import torch
from harness import ROOT, torchvet
from manual import PAGES, blocks

TRAIN = """
import torch, torchvet
from torch import nn

class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone = nn.Conv2d(3, 4, 8).requires_grad_(False)
        self.head = nn.Linear(4, 2)

    def forward(self, image):
        return self.head(self.backbone(image).flatten(1))

def build():
    return Classifier(), (torch.rand(1, 3, 8, 8),)

def loss_of(output):
    return output.square().mean()

model, example = build()
images = x = example[0]
batches, labels = [x, x], torch.tensor([1])
optimizer = torch.optim.SGD(model.parameters())
"""
# The snippets of a rule's page are parts of a model, and so are those about comments.
FRAGMENT = re.compile(r"# torchvet: ignore")
WITH_EXAMPLES = [page for page in PAGES if page.name != "rules.md"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.py").write_text(TRAIN)
    names = runpy.run_path("train.py", run_name="train")
    model, example = names["model"], names["example"]
    torch.export.save(torch.export.export(model, example), "model.pt2")
    torch.jit.trace(model, example).save("model.pt")
    for name in ("batch", "batch1", "batch2"):
        torch.save(example, f"{name}.pt")
    return names


def commands_in(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("torchvet ")]


@pytest.mark.parametrize(
    "page",
    [page for page in WITH_EXAMPLES if blocks(page, "python") or commands_in(page)],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, project, tmp_path):
    for settings in blocks(page, "toml")[:1]:
        (tmp_path / "exports").mkdir()
        (tmp_path / "exports" / "model.pt").write_bytes((tmp_path / "model.pt").read_bytes())
        (tmp_path / "torchvet.toml").write_text(settings)
    for arguments in commands_in(page):
        done = torchvet(*arguments)
        assert done.returncode in (0, 1) or "cannot run on cuda" in done.stderr, (
            arguments,
            done.stderr,
        )
    for block in blocks(page, "python"):
        if not FRAGMENT.search(block):
            (tmp_path / "example.py").write_text(block)
            names = runpy.run_path("example.py", project)
            for name in names.keys() - project.keys():
                if name.startswith("test_"):
                    names[name]()


def test_the_readmes_report_is_the_real_one(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "example.py").write_text(blocks(ROOT / "README.md", "python")[0])
    runpy.run_path("example.py")
    printed = capsys.readouterr().out
    for line in blocks(ROOT / "README.md", "")[0].removesuffix("...\n").splitlines():
        assert line in printed


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), (path, anchor)

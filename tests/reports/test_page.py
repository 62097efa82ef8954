"""The HTML report, in a browser."""

import itertools
import shutil

import pytest
import torch
import torchvet as package
import transformers
from harness import save, torchvet
from playwright.sync_api import expect
from projects import EXAMPLE, write_module
from real_models import WithLoss
from torch import nn


@pytest.fixture
def net(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_module(tmp_path / "net.py").Net()


def saved(report, tmp_path):
    report.save(tmp_path / "report.html")
    return tmp_path / "report.html"


def card(page, rule):
    return page.locator(".finding", has=page.locator(".tags", has_text=rule))


def row(page, path):
    return page.locator(f'.row[data-path="{path}"]')


def assert_laid_out(graph):
    boxes = [box.bounding_box() for box in graph.locator(".step rect").all()]
    for a, b in itertools.combinations(boxes, 2):
        axes = ("x", "width"), ("y", "height")
        assert any(a[at] + a[size] <= b[at] or b[at] + b[size] <= a[at] for at, size in axes)


def test_a_finding_has_its_source_and_its_graph_with_ranges(net, visit, tmp_path):
    archive = save(net, EXAMPLE, "script", tmp_path)
    options = "--input", "x=float32[2,4]", "--range", "x=-1:1", "--format", "html"
    assert torchvet("check", archive, *options, "-o", "report.html").returncode == 1
    finding = card(visit(tmp_path / "report.html"), "range/missing-clamp")
    expect(finding.locator(".source .fault mark")).to_have_text("torch.log(p)")
    expect(finding.locator(".source")).to_contain_text("return größe.mean()")
    path = finding.locator(".step.on-path")
    assert path.locator(".name").all_text_contents() == [
        "log", "softmax (dim=1)", "mul (50)", "linear", "tanh", "linear", "x",
    ]  # fmt: skip
    ranges = path.locator(".range").all_text_contents()
    assert (ranges[1], ranges[4], ranges[6]) == ("[0, 1]", "[-1, 1]", "[-1, 1]")
    assert_laid_out(finding)

    path.nth(1).hover()
    expect(finding.locator(".source .pointed")).to_contain_text("torch.softmax")
    finding.get_by_text("About range/missing-clamp").click()
    expect(finding.locator(".help pre").last).to_contain_text("log_softmax")


def test_the_tree_shows_what_trains_and_where_it_lives(net, visit, tmp_path):
    net.body[0].weight.requires_grad_(False)
    net.spare.to("meta")
    net.register_buffer("steps", torch.zeros(1))
    net.table = torch.ones(4)
    page = visit(saved(package.check(net, EXAMPLE, static=True), tmp_path))
    expected = {
        "head": ("trains", "cpu"),
        "spare": ("never trains", "meta"),
        "body.0.weight": ("frozen", "cpu"),
        "steps": ("not a weight", "cpu"),
        "table": ("not a weight", "stays behind"),
    }
    for path, words in expected.items():
        assert tuple(row(page, path).locator(".training, .homes").all_inner_texts()) == words

    def colours(part, paths):
        style = "node => getComputedStyle(node).backgroundColor"
        return {row(page, path).locator(part).evaluate(style) for path in paths}

    assert len(colours(".bar span", ["head", "spare", "body.0.weight", "steps"])) == 4
    assert len(colours(".chip", ["head", "spare", "table"])) == 3

    expect(row(page, "spare.bias")).to_have_count(0)
    card(page, "gradient/unused-parameter").get_by_role("button", name="spare.bias").click()
    expect(row(page, "spare.bias")).to_be_in_viewport()


def test_the_tree_does_not_depend_on_the_rules_that_are_selected(net, visit, tmp_path):
    page = visit(saved(package.check(net, EXAMPLE, select="device"), tmp_path))
    expect(page.locator(".totals")).to_contain_text("no findings")
    expect(row(page, "spare").locator(".training")).to_have_text("never trains")


def test_a_pinned_tensor_is_shown_where_it_meets_a_moving_one(visit, tmp_path):
    class Positions(nn.Module):
        def forward(self, x):
            positions = torch.arange(4)
            return x + positions

    page = visit(saved(package.check(Positions(), EXAMPLE, static=True), tmp_path))
    assert page.locator(".step.on-path .name").all_text_contents() == ["add", "arange (end=4)"]


def test_many_models_are_listed_worst_first_and_filtered(net, visit, tmp_path):
    healthy = save(nn.Linear(4, 4), EXAMPLE, "trace", tmp_path)
    for number in range(12):
        shutil.copy(healthy, f"healthy{number}.pt")
    save(net, EXAMPLE, "script", tmp_path)
    (tmp_path / "broken.pt").write_text("no archive")
    targets = [*(f"healthy{number}.pt" for number in range(12)), "script.pt", "broken.pt"]
    assert (
        torchvet("check", *targets, "--static", "--format", "html", "-o", "all.html").returncode
        == 2
    )
    page = visit(tmp_path / "all.html")
    expect(page.locator(".failures")).to_contain_text("broken.pt")
    expect(page.locator("nav button")).to_have_count(13)
    expect(page.locator("h1")).to_have_text("script.pt")
    page.locator("nav").get_by_text("healthy7.pt").click()
    expect(page.locator(".totals")).to_contain_text("no findings")

    page.get_by_role("searchbox").fill("SPARE")
    expect(page.locator("nav button")).to_have_count(1)
    expect(page.locator(".finding")).to_have_count(1)
    page.get_by_role("searchbox").fill("")
    page.locator("header .error input").uncheck()
    expect(page.locator(".finding .tags")).to_have_text(["range/missing-clamp · possible"])


def test_a_deep_model_gives_a_small_page(visit, tmp_path):
    """BERT-base's modules and operations, with narrower tensors."""
    sizes = {"vocab_size": 64, "hidden_size": 24, "intermediate_size": 24}
    model = WithLoss(transformers.BertForMaskedLM(transformers.BertConfig(**sizes)), scale=100)
    tokens = torch.randint(64, (2, 8))
    path = saved(package.check(model, (tokens, tokens.clone()), static=True), tmp_path)
    assert path.stat().st_size < 250_000
    page = visit(path, viewport={"width": 700, "height": 900})
    assert max(line.bounding_box()["height"] for line in page.locator(".row").all()) < 50
    assert page.locator("*").count() < 1000
    finding = card(page, "range/missing-clamp")
    assert finding.locator(".step").count() <= 20
    expect(finding.locator(".edge.skips")).to_contain_text("more operations")
    assert_laid_out(finding)


def test_a_report_shows_itself_in_a_notebook(net, visit, tmp_path):
    cell = package.check(net, EXAMPLE, static=True)._repr_html_()
    notebook = tmp_path / "notebook.html"
    notebook.write_text(f"<!DOCTYPE html><meta charset=utf-8><h1>Notebook</h1>{cell}{cell}")
    page = visit(notebook)
    for number in (0, 1):
        expect(page.frame_locator("iframe").nth(number).locator(".finding")).to_have_count(2)
    fits = "() => document.documentElement.scrollHeight <= innerHeight"
    page.frames[1].wait_for_function(fits)
    assert page.locator("h1").evaluate("node => getComputedStyle(node).fontSize") == "32px"


def test_without_scripts_the_page_has_the_text_report(net, visit, tmp_path):
    report = package.check(net, EXAMPLE, static=True)
    page = visit(saved(report, tmp_path), java_script_enabled=False)
    assert page.locator("body").inner_text().strip() == str(report)

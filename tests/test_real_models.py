"""The main job on pretrained weights, which are downloaded from huggingface.co."""

import pytest
import real_models
from harness import check, check_file, save
from real_models import WithLoss

pytestmark = pytest.mark.parametrize("form", ["trace", "export"])


@pytest.fixture(scope="module", params=real_models.MODELS)
def pretrained(request):
    return real_models.MODELS[request.param]()


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    for archive in tmp_path.iterdir():
        archive.unlink()


def test_a_healthy_model_has_no_error(pretrained, form, folder):
    net, example = pretrained
    report = check_file(save(WithLoss(net), example, form, folder))
    assert {(f.rule, f.level) for f in report.findings} <= {("device/pinned", "warning")}
    assert not report.notices
    assert not report.coverage["unmodelledOperators"]
    assert report.coverage["provedSafe"] == report.coverage["riskyOperations"] > 20


def test_log_of_softmax_is_named_and_then_confirmed(pretrained, form, folder):
    net, example = pretrained
    options = "--ignore", "device"
    path = save(WithLoss(net, scale=1.0), example, form, folder)
    (finding,) = check_file(path, "--static", *options).findings
    assert (finding.rule, finding.verdict) == ("range/missing-clamp", "possible")
    assert "torch.log(torch.softmax" in finding.source
    assert finding.fix_is_proved

    (finding,) = check(WithLoss(net, scale=100.0), example, form, folder, *options).findings
    assert (finding.level, finding.verdict) == ("error", "confirmed")
    assert "torch.log(torch.softmax" in finding.source
    assert "on the example" in finding.message

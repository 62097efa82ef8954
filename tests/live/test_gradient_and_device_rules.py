"""Every gradient/ and device/ rule on a published architecture, firing and quiet, in each form."""

import harness
import pytest
import torch
import torchvet
import torchvision
import transformers
from live_harness import Net, complaints, only, source
from torch import nn

IMAGES = torch.linspace(-1, 1, 2 * 3 * 16 * 16).sin().view(2, 3, 16, 16)
X = torch.linspace(-1, 1, 12).view(3, 4)
ALL = ("live", *harness.FORMS)
FAMILIES = ["gradient", "device"]


class Tuned(nn.Module):
    """The stem and first block of torchvision's ResNet-18 under a new head."""

    def __init__(self):
        super().__init__()
        net = torchvision.models.resnet.ResNet(torchvision.models.resnet.BasicBlock, [1, 1, 1, 1])
        self.backbone = nn.Sequential(net.conv1, net.bn1, net.relu, net.layer1, net.avgpool)
        self.head = nn.Linear(64, 5)

    def forward(self, x):
        return self.head(self.backbone(x).flatten(1))


class Frozen(Tuned):
    def __init__(self):
        super().__init__()
        self.backbone.requires_grad_(False)


class Unused(Tuned):
    def __init__(self):
        super().__init__()
        self.spare = nn.Linear(64, 3)


class Detached(Tuned):
    def forward(self, x):
        return self.head(self.backbone(x).flatten(1).detach())


class Dropped(Tuned):
    def forward(self, x):
        self.features = self.backbone(x).flatten(1)
        return self.head(x.flatten(1)[:, :64])


class Ungraded(Tuned):
    def forward(self, x):
        with torch.no_grad():
            features = self.backbone(x)
        return self.head(features.flatten(1))


class Signed(Tuned):
    def forward(self, x):
        return self.head(torch.sign(self.backbone(x).flatten(1) - 0.5))


class Listed(Tuned):
    def __init__(self):
        super().__init__()
        self.necks = [nn.Linear(64, 64)]

    def forward(self, x):
        return self.head(self.necks[0](self.backbone(x).flatten(1)))


class Biased(Tuned):
    def __init__(self):
        super().__init__()
        self.backbone[0] = nn.Conv2d(3, 64, 3)


class Normalised(Tuned):
    def __init__(self):
        super().__init__()
        self.mean = torch.full((3, 1, 1), 0.5)

    def forward(self, x):
        return self.head(self.backbone(x - self.mean).flatten(1))


class Ramped(Tuned):
    def forward(self, x):
        return self.head(self.backbone(x).flatten(1) + torch.arange(64))


class Gapped(Tuned):
    def __init__(self):
        super().__init__()
        self.head.weight = nn.Parameter(torch.randn(5, 128)[:, ::2])


class LookAlikes(Tuned):
    """A zero gate, tied weights, a straight-through estimator, CPU scalars and CPU indices."""

    def __init__(self):
        super().__init__()
        self.gate = nn.Parameter(torch.zeros(1))
        self.branch, self.twin = nn.Linear(64, 64), nn.Linear(64, 64)
        self.twin.weight, self.twin.bias = self.branch.weight, self.branch.bias
        self.scale, self.order = torch.tensor(2.0), torch.randperm(64)
        self.shift = torch.ones(64)
        self.register_buffer("mean", torch.ones(64, 2).t())

    def forward(self, x):
        soft = self.backbone(x).flatten(1)
        hard = soft + (soft.round() - soft).detach()
        hidden = hard + self.gate * self.twin(hard) - self.mean[0]
        return self.head(hidden[:, self.order] * self.scale + self.shift.type_as(x))


def findings(model, form, folder, frozen=None):
    """Rule, level, tensor names and source line of each finding, notes included."""
    if form == "live":
        report = torchvet.check(model, IMAGES, select=FAMILIES, frozen=frozen or ())
        assert not report.notices
        return [(f.rule, f.level, set(f.tensors), f.file and source(f)) for f in report.findings]
    options = ("--select", ",".join(FAMILIES), *(("--frozen", frozen) if frozen else ()))
    report = harness.check(model, (IMAGES,), form, folder, *options)
    return [(f.rule, f.level, f.names, f.line and f.source) for f in report.all]


def names_in(model, prefix):
    return {name for name, _ in model.named_parameters() if name.startswith(prefix)}


FAULTS = [
    (Frozen, "gradient/frozen-parameter", "warning", "backbone", "", ALL),
    (Unused, "gradient/unused-parameter", "error", "spare", "", ALL),
    (Detached, "gradient/blocked", "error", "backbone", ".detach()", ALL),
    (Dropped, "gradient/unused-parameter", "error", "backbone", "self.backbone", ("live",)),
    (Ungraded, "gradient/blocked", "error", "backbone", "self.backbone", ALL[:2] + ALL[3:]),
    (Signed, "gradient/always-zero", "error", "backbone", "sign", ("live", "script", "trace")),
    (Signed, "gradient/always-zero", "warning", "backbone", "sign", ("export",)),
    (Listed, "gradient/unregistered", "error", {"necks.0.weight", "necks.0.bias"}, "", ("live",)),
    (Biased, "gradient/redundant-bias", "note", "backbone.0.bias", "", ALL),
    (Normalised, "device/unregistered-tensor", "error", {"mean"}, "self.mean", ALL[:2] + ALL[3:]),
    (Normalised, "device/unregistered-tensor", "error", set(), "self.mean", ("trace",)),
    (Ramped, "device/pinned", "error", set(), "arange", ("live", "script")),
    (Ramped, "device/pinned", "warning", set(), "arange", ("trace",)),
    (Ramped, "device/pinned", "note", set(), "arange", ("export",)),
    (Gapped, "device/layout", "warning", "head.weight", "", ALL),
]


@pytest.mark.parametrize(
    ("kind", "rule", "level", "names", "words", "form"),
    [
        pytest.param(*fault, form, id=f"{fault[0].__name__}-{form}")
        for *fault, forms in FAULTS
        for form in forms
    ],
)
def test_a_fault_is_one_finding(kind, rule, level, names, words, form, tmp_path):
    model = kind()
    found = findings(model, form, tmp_path)
    if kind is Listed:  # Such layers also stay on the CPU.
        found = [one for one in found if one[0] != "device/unregistered-tensor"]
    expected = names_in(model, names) if isinstance(names, str) else names
    assert [one[:3] for one in found] == [(rule, level, expected)]
    assert words in (found[0][3] or "")


@pytest.mark.parametrize("form", ALL)
@pytest.mark.parametrize("kind", [Tuned, LookAlikes])
def test_healthy_models_have_no_finding(kind, form, tmp_path):
    assert findings(kind(), form, tmp_path) == []


@pytest.mark.parametrize("form", ALL)
def test_a_declared_backbone_has_to_be_frozen(form, tmp_path):
    assert findings(Frozen(), form, tmp_path, "backbone") == []
    model = Tuned()
    (found,) = findings(model, form, tmp_path, "backbone.*")
    assert found[:3] == ("gradient/should-be-frozen", "error", names_in(model, "backbone"))


def test_a_head_that_came_after_the_optimizer():
    model = Tuned()
    early = torch.optim.Adam(model.parameters())
    model.head = nn.Linear(64, 2)
    finding = only("gradient/not-optimized", model, IMAGES, optimizer=early)
    assert finding.tensors == ("head.weight", "head.bias")
    late = torch.optim.SGD(model.head.parameters())
    assert not complaints(model, IMAGES, optimizer=[early, late])
    assert not complaints(model, IMAGES, optimizer=late, frozen="backbone")


def test_a_model_on_two_devices_gets_names_in_place_of_its_error():
    model = Tuned()
    model.head.to("meta")
    report = torchvet.check(model, IMAGES)
    assert [(f.rule, f.tensors) for f in report.findings] == [
        ("device/mixed", ("head.weight", "head.bias"))
    ]


def test_a_sparse_buffer():
    def body(net, x):
        return net.last(torch.sparse.mm(net.edges, net.first(x)))

    model = Net(body)
    model.register_buffer("edges", torch.eye(3).to_sparse())
    assert only("device/layout", model, X).tensors == ("edges",)
    loose = Net(body, edges=model.edges)
    assert only("device/unregistered-tensor", loose, X).tensors == ("edges",)


def test_a_second_reference_to_a_parameter_moves_with_it():
    model = Net(lambda net, x: net.last(x @ net.kept[0] + bias))
    model.kept, bias = [model.first.weight], model.first.bias
    assert not complaints(model, X)


def test_a_layer_built_in_forward():
    model = Net(lambda net, x: net.last(nn.Linear(4, 4).to(x.device)(net.first(x))))
    assert "nn.Linear(4, 4)" in source(only("gradient/unregistered", model, X))


TEXT = {"vocab_size": 50, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
TEXT |= {"num_attention_heads": 2, "num_key_value_heads": 2, "use_cache": False}
TOKENS = torch.arange(3, 15).view(2, 6)


def published(name, **config):
    kind = getattr(transformers, name)
    return kind(kind.config_class(**config)).train()


class LowRank(nn.Module):
    def __init__(self, base, down):
        super().__init__()
        self.base, self.down = base, nn.Parameter(down)
        self.up = nn.Parameter(torch.zeros(2, base.out_features))

    def forward(self, x):
        return self.base(x) + x @ self.down @ self.up


class FineTune(nn.Module):
    def __init__(self, initial):
        super().__init__()
        self.net = published("LlamaForCausalLM", **TEXT).requires_grad_(False)
        for layer in self.net.model.layers:
            layer.self_attn.q_proj = LowRank(layer.self_attn.q_proj, initial(16, 2))

    def forward(self, tokens):
        return self.net(tokens, labels=tokens).loss


@pytest.mark.parametrize("form", ["live", "trace", "export"])
@pytest.mark.parametrize("initial", [torch.randn, torch.zeros])
def test_lora_trains_unless_both_factors_start_at_zero(initial, form, tmp_path):
    model = FineTune(initial)
    if form == "live":
        rules = [finding.rule for finding in complaints(model, TOKENS, frozen="*.weight")]
    else:
        options = "--frozen", "*.weight", "--select", "gradient"
        rules = harness.check(model, (TOKENS,), form, tmp_path, *options).rules
    assert rules == ([] if initial is torch.randn else ["gradient/always-zero"])


SEQUENCES = {"vocab_size": 50, "d_model": 16, "decoder_start_token_id": 0}
ROUTED = {
    "MixtralForCausalLM": TEXT | {"num_local_experts": 8},
    "SwitchTransformersForConditionalGeneration": SEQUENCES
    | {"d_ff": 8, "d_kv": 8, "num_heads": 2, "num_experts": 16, "num_layers": 2}
    | {"num_decoder_layers": 2, "num_sparse_encoder_layers": 1, "num_sparse_decoder_layers": 1},
    "BartForConditionalGeneration": SEQUENCES
    | {"encoder_layers": 4, "decoder_layers": 2, "encoder_layerdrop": 0.5}
    | {"encoder_ffn_dim": 8, "decoder_ffn_dim": 8},
}


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("name", ROUTED)
def test_routed_experts_and_layer_drop_give_no_warning(name, static):
    example = {"input_ids": TOKENS, "labels": TOKENS}
    assert not complaints(published(name, **ROUTED[name]), example, static=static, select=FAMILIES)


@pytest.mark.parametrize("static", [False, True])
def test_experts_that_are_skipped_by_size_give_no_warning(static):
    def body(net, x):
        scores = net.first(x).softmax(1)
        result = scores.clone()
        for index, expert in enumerate(net.experts):
            rows = (scores.argmax(1) == index).nonzero()[:, 0]
            if len(rows):
                result = result.index_add(0, rows, expert(x[rows]))
        return net.last(result)

    model = Net(body, experts=nn.ModuleList(nn.Linear(4, 4) for _ in range(4)))
    assert not complaints(model, X[:2], static=static)


def test_a_branch_that_no_run_took_is_not_certainly_unused():
    model = Net(lambda net, x: net.first(x) if x.sum() > 1000 else net.last(x))
    finding = only("gradient/unused-parameter", model, X)
    assert (finding.level, finding.verdict) == ("warning", "possible")

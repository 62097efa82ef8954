"""Each kind of model and input that a live check has to take."""

import collections
import dataclasses
import threading

import numpy as np
import pytest
import torch
import torchvet
import transformers
from live_harness import Net, complaints, only, source
from torch import nn
from torch.nn.utils import rnn
from torch.utils.checkpoint import checkpoint

X = torch.linspace(-1, 1, 12).view(3, 4)
FIRST = {"first.weight", "first.bias"}
LAST = {"last.weight", "last.bias"}


def chain(net, x):
    return net.last(net.first(x).tanh())


def cut(net, x):
    return net.last(net.first(x).detach())


def helper(hidden):
    return hidden.relu().log()


def test_a_finding_stands_on_the_line_of_a_helper_function():
    finding = only("range/missing-clamp", Net(lambda net, x: helper(chain(net, x))), X)
    assert (finding.file, finding.verdict) == (__file__, "confirmed")
    assert "relu().log()" in source(finding)


def test_a_guard_in_python_is_followed_by_reruns():
    def guarded(net, x):
        if x.min() <= 0:
            return chain(net, x)
        return chain(net, x.log())

    assert not complaints(Net(guarded), X.abs() + 0.1)


def test_a_rerun_takes_the_branch_of_its_own_inputs():
    taken = set()

    def body(net, x):
        is_empty = bool(x.sum() == 0)
        taken.add(is_empty)
        return chain(net, x if is_empty else x[:, :1].log() + x)

    torchvet.check(Net(body), X.abs() + 0.1)
    assert taken == {False, True}


def test_a_loop_whose_length_follows_the_data():
    def body(net, x):
        x = net.first(x)
        while x.abs().max() > 0.1:
            x = x / 2
        return net.last(x)

    assert not complaints(Net(body), X)


@dataclasses.dataclass(frozen=True, slots=True)
class Batch:
    image: torch.Tensor
    lock: object = dataclasses.field(default_factory=threading.Lock)


Pair = collections.namedtuple("Pair", "image name")


@pytest.mark.parametrize(
    ("example", "read", "name"),
    [
        ({"x": X.abs() + 1}, lambda x: x, "x"),
        ({"image": X.abs() + 1, "id": "a"}, lambda x: x.pop("image"), "x.image"),
        (Batch(X.abs() + 1), lambda x: x.image, "x.image"),
        (Pair(X.abs() + 1, "a"), lambda x: x.image, "x.image"),
        ([X, X.abs() + 1], lambda x: x[1], "x.1"),
    ],
    ids=["keyword", "dict", "dataclass", "namedtuple", "list"],
)
def test_nested_inputs_have_names_and_ranges(example, read, name):
    model = Net(lambda net, x: chain(net, read(x).log()))
    assert only("range/missing-clamp", model, example).verdict == "confirmed"
    assert not complaints(model, example, ranges={name: (1, 2)})


def test_a_list_is_one_argument_where_forward_says_so():
    class Stacks(nn.Linear):
        def forward(self, images: list[torch.Tensor], masks=None):
            assert masks is None
            return super().forward(torch.stack(images))

    assert not complaints(Stacks(4, 4), [X, X + 1])


def test_a_packed_sequence_keeps_its_sizes_on_the_cpu():
    packed = rnn.pack_sequence([X, X[:2]])
    assert not complaints(nn.GRU(4, 4), packed)


def test_a_hugging_face_model_takes_its_encoding_and_returns_its_output():
    config = transformers.GPT2Config(vocab_size=50, n_embd=16, n_layer=1, n_head=2)
    ids = torch.randint(50, (2, 6))
    example = transformers.BatchEncoding({"input_ids": ids, "labels": ids})
    model = transformers.GPT2LMHeadModel(config)
    assert not complaints(model, example)
    model.gradient_checkpointing_enable()
    assert not complaints(model, example, loss=lambda output: output.loss)


def function_with(backward):
    class Rounds(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.round()

    Rounds.backward = staticmethod(lambda ctx, gradient: backward(gradient))
    return Net(lambda net, x: net.last(Rounds.apply(net.first(x))))


@pytest.mark.parametrize("static", [False, True])
def test_a_straight_through_function_is_clean(static):
    assert not complaints(function_with(lambda gradient: gradient), X * 9, static=static)


def test_so_is_one_that_was_bound_to_a_name_before():
    class Rounds(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.round())
        backward = staticmethod(lambda ctx, gradient: gradient)

    class Quantised(nn.Linear):
        def forward(self, x, rounded=Rounds.apply):
            return rounded(super().forward(x))

    assert not complaints(Quantised(4, 4), X * 9, static=True)


def test_a_nan_is_born_in_a_custom_backward():
    finding = only("nan/gradient", function_with(lambda gradient: gradient * 0 / 0), X * 9)
    assert "Rounds.apply" in source(finding)


@pytest.mark.parametrize(
    ("backward", "rule"),
    [(lambda gradient: None, "gradient/blocked"), (torch.zeros_like, "gradient/always-zero")],
)
def test_a_custom_backward_drops_the_gradient(backward, rule):
    finding = only(rule, function_with(backward), X * 9)
    assert set(finding.tensors) == FIRST
    assert "Rounds.apply" in source(finding)


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoints(reentrant, static, recwarn):
    def body(net, x):
        return checkpoint(net.last, net.first(x), use_reentrant=reentrant)

    def faulty(net, x):
        return checkpoint(helper, chain(net, x), use_reentrant=reentrant)

    assert not complaints(Net(body), X, static=static)
    assert "relu().log()" in source(only("range/missing-clamp", Net(faulty), X, static=static))
    assert not recwarn.list


@pytest.mark.filterwarnings("ignore:None of the inputs")
def test_a_reentrant_checkpoint_on_the_input_cuts_the_gradient():
    model = Net(lambda net, x: net.last(checkpoint(net.first, x, use_reentrant=True)))
    finding = only("gradient/blocked", model, X)
    assert set(finding.tensors) == FIRST
    assert "use_reentrant=False" in finding.fix


@pytest.mark.parametrize("follows_input", [False, True])
def test_autocast_decides_the_dtype_that_overflows(follows_input):
    def body(net, x):
        with torch.autocast(
            x.device.type if follows_input else "cpu", net.low, net.low is not None
        ):
            return net.last(net.first(x.sigmoid()).clamp(max=12).exp())

    assert not complaints(Net(body, low=None), X)
    assert not complaints(Net(body, low=torch.bfloat16), X)
    assert (
        "exp" in only("range/missing-clamp", Net(body, low=torch.float16), X, static=True).message
    )


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_no_grad_inside_cuts_and_around_the_check_does_not(mode):
    def body(net, x):
        with mode():
            hidden = net.first(x)
        return net.last(hidden.clone())

    finding = only("gradient/blocked", Net(body), X)
    assert (set(finding.tensors), finding.verdict) == (FIRST, "confirmed")
    assert "net.first(x)" in source(finding)
    model = Net(chain)
    with mode():
        assert not complaints(model, X + 1)


@pytest.mark.parametrize(
    "trip",
    [
        lambda h: torch.from_numpy(np.tanh(h.detach().cpu().numpy())).to(h.device),
        lambda h: torch.as_tensor(np.asarray(h.detach().cpu()), device=h.device),
        lambda h: torch.tensor(h.tolist(), device=h.device),
        lambda h: h.new_ones(4) * h.sum().item(),
        lambda h: h.data,
    ],
    ids=["numpy", "asarray", "tolist", "item", "data"],
)
def test_a_round_trip_cuts_the_gradient(trip):
    finding = only("gradient/blocked", Net(lambda net, x: net.last(trip(net.first(x)))), X)
    assert set(finding.tensors) == FIRST
    assert "lambda h" in source(finding)


@pytest.mark.parametrize("static", [False, True])
def test_a_model_that_differentiates_in_forward(static):
    def forces(net, x):
        x = x.requires_grad_()
        energy = chain(net, x).sum()
        return energy, torch.autograd.grad(energy, x, create_graph=True)[0]

    assert not complaints(Net(forces), X, static=static)


class DoublesInPlace(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(2)

    @staticmethod
    def backward(ctx, gradient):
        return gradient * 2


IDIOMS = {
    "vmap": lambda net, x: torch.vmap(lambda row: chain(net, row))(x),
    "jacrev": lambda net, x: torch.func.jacrev(lambda r: chain(net, r))(x) + chain(net, x).sum(),
    "cond": lambda net, x: torch.cond(x.max() > 0, lambda r: chain(net, r), net.last, (x,)),
    "print": lambda net, x: (str(x), chain(net, x)),
    "type": lambda net, x: chain(net, x) + torch.ones(4).type(x.type()),
    "mark_dirty": lambda net, x: net.last(DoublesInPlace.apply(net.first(x))),
}


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("name", IDIOMS)
def test_healthy_idioms_are_clean(name, static):
    assert not complaints(Net(IDIOMS[name]), X, static=static)


def test_backward_hooks_are_clean():
    model = Net(chain)
    model.last.register_full_backward_hook(lambda *gradients: None)
    assert not complaints(model, X)


def test_a_model_on_the_meta_device_is_judged_by_its_graph():
    assert not complaints(Net(chain).to("meta"), X.to("meta"))
    assert only("gradient/blocked", Net(cut).to("meta"), X.to("meta")).verdict == "certain"


def test_compiled_models_are_checked_and_stay_compiled():
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    model = torch.compile(Net(cut), backend=backend)
    finding = only("gradient/blocked", model, X)
    assert set(finding.tensors) == {f"_orig_mod.{name}" for name in FIRST}
    assert ".detach()" in source(finding)
    inner = Net(chain)
    inner.first.compile(backend=backend)
    inner.last = torch.compile(inner.last, backend=backend)
    assert not complaints(inner, X)
    assert not graphs
    model(X)
    assert graphs


@pytest.fixture
def process_group(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    store = torch.distributed.FileStore(str(tmp_path / "store"), 1)
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    yield
    torch.distributed.destroy_process_group()


def test_ddp_is_checked_and_trains_afterwards(process_group):
    wrap = nn.parallel.DistributedDataParallel
    finding = only("gradient/blocked", wrap(Net(cut)), X)
    assert set(finding.tensors) == {f"module.{name}" for name in FIRST}
    for model in (wrap(Net(chain)), nn.Sequential(wrap(Net(chain)), nn.BatchNorm1d(4))):
        assert not complaints(model, X)
        for _ in range(2):
            model(X).sum().backward()
        assert all(p.grad is not None for p in model.parameters())


def test_the_loss_is_part_of_the_model():
    def loss(output, label):
        return -output.softmax(1).log().gather(1, label[:, None]).mean()

    model, label = Net(lambda net, x: net.last(net.first(x))), torch.tensor([0, 1, 3])
    finding = only("range/missing-clamp", model, X * 999, loss=loss, target=label)
    assert "softmax(1).log()" in source(finding)
    weighted = nn.CrossEntropyLoss(weight=torch.ones(4))
    assert not complaints(model, X, loss=weighted, target=label)


def test_an_output_that_the_loss_ignores_does_not_train():
    model = Net(lambda net, x: (net.first(x), net.last(x)))
    assert not complaints(model, X)
    finding = only("gradient/unused-parameter", model, X, loss=lambda output: output[0].mean())
    assert set(finding.tensors) == LAST


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.long().histc(4, -1, 1) if x.device.type != "cpu" else x[0],
        lambda x: torch.cdist(*[x if x.is_cpu else x.half()] * 2).sum(),
    ],
)
def test_the_stand_in_has_the_dtypes_of_an_accelerator(call):
    model = Net(lambda net, x: chain(net, x) + call(x) + torch.ones(4))
    assert "torch.ones(4)" in source(only("device/pinned", model, X))


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        ((), {}, "needs an example"),
        (((X, X),), {}, "target="),
        ((X,), {"target": X}, "give loss="),
        ((X,), {"loss": 3}, "loss="),
        ((X,), {"optimizer": "adam"}, "optimizer="),
        ((X,), {"ranges": {"y": (0, 1)}}, "no input of this model"),
        ((X,), {"ranges": {"x": 1}}, "no ranges"),
        ((X,), {"select": "gradeint"}, "no rule"),
        ((X,), {"frozen": "frist"}, "no parameter"),
    ],
)
def test_bad_arguments_get_advice(arguments, options, words):
    with pytest.raises(torchvet.InputError, match=words):
        torchvet.check(Net(chain), *arguments, **options)


def test_a_report_prints_saves_and_raises(tmp_path):
    report = torchvet.check(Net(cut), X)
    assert "error[gradient/blocked]" in str(report)
    report.save(tmp_path / "model.sarif")
    assert '"ruleId": "gradient/blocked"' in (tmp_path / "model.sarif").read_text()
    with pytest.raises(torchvet.FindingsError, match="first.weight"):
        report.raise_on_findings()
    torchvet.check(Net(chain), X).raise_on_findings()


def test_an_example_that_is_nested_too_deeply_is_refused():
    class Innermost(nn.Linear):
        def forward(self, x):
            return self(x[0]) if isinstance(x, list) else super().forward(x)

    example = torch.ones(2, 2)
    for _ in range(80):
        example = [example]
    with pytest.raises(torchvet.InputError, match="more than 64 levels deep"):
        torchvet.check(Innermost(2, 2), (example,))

"""The same scenarios through torcheck 1.0.1 and through torchvet.torcheck."""

import inspect
import itertools
import math
import random

import numpy as np
import pytest
import torch
from torch import nn
from torcheck_scenarios import Net, agreed, history, original, replacement, train

NAN, INF = math.nan, math.inf
HEADING = "RuntimeError: The following errors are detected while training:\n"


def test_every_function_has_its_signature():
    def signatures(module, names):
        parameters = {n: inspect.signature(getattr(module, n)).parameters.values() for n in names}
        return {n: [(p.name, p.kind, p.default) for p in ps] for n, ps in parameters.items()}

    names = [name for name, value in vars(original).items() if inspect.isroutine(value)]
    assert signatures(replacement, replacement.__all__) == signatures(original, names)


def test_a_stuck_layer_is_named_after_the_step():
    def scenario(torcheck, attempt):
        model = Net()
        optimizer = torch.optim.Adam(model.parameters())
        torcheck.register(optimizer)
        torcheck.add_module_changing_check(model, "net")
        attempt(lambda: model(torch.ones(3)).sum().backward())
        attempt(optimizer.step)

    assert agreed(scenario) == [
        None,
        f"{HEADING}Module net's unused.weight should change.\n"
        "Module net's unused.bias should change.",
    ]


def test_misuse():
    def scenario(torcheck, attempt):
        model, late = Net(), nn.Parameter(torch.ones(1))
        optimizer = torch.optim.SGD(model.first.parameters(), lr=0.1)
        attempt(torcheck.add_module_nan_check, model)
        torcheck.register(optimizer)
        attempt(torcheck.register, optimizer)
        attempt(torcheck.add_module_unchanging_check, model)  # Gets as far as `first`.
        attempt(train, model, optimizer)
        optimizer.add_param_group({"params": [late]})
        for tensor in (late, model.first.weight.data, None, "first.weight", [late]):
            attempt(torcheck.add_tensor, tensor, "name")
        for check in ("changing", "unchanging", "nan", "inf"):
            attempt(getattr(torcheck, f"add_module_{check}_check"), late)
        attempt(torcheck.add_module_output_range_check, torch.relu, (0, 1))
        attempt(torcheck.add_module, 3, output_range=(0, 1))
        attempt(torcheck.disable_modules, model)
        attempt(torcheck.disable, [], [model])
        attempt(torcheck.disable_optimizers, optimizer, optimizer)
        for bounds in [(1,), (0, 1, 2), 5, ("0", "1")]:
            layer = nn.Identity()
            torcheck.add_module_output_range_check(layer, bounds)
            attempt(layer, torch.ones(1))

    assert all(agreed(scenario))


def test_calls_that_ask_for_nothing():
    def scenario(torcheck, attempt):
        layer = nn.Identity()
        attempt(torcheck.add_module, "no module")
        attempt(torcheck.add_module, layer, "name", negate_range=True)
        attempt(torcheck.add_module_output_range_check, layer, None)
        attempt(layer, "no tensor")
        attempt(torcheck.enable_modules, nn.ReLU())
        attempt(torcheck.enable_optimizers, torch.optim.SGD(Net().parameters()))

    assert not any(agreed(scenario))


BOUNDS = [None, 0, 1, -1, 0.1, 0.3, 1e-50, 65519, 70000, 1e39, 2**24 + 1, INF, -INF, NAN, True]
VALUES = [[0.1], [0.1, 0.3], [-0.0, 1], [NAN], [0, NAN], [INF], [-INF], [-INF, 0, INF], [65504], []]


@pytest.mark.parametrize(
    "dtype", ["float32", "float16", "bfloat16", "float64", "int64", "uint8", "bool"]
)
def test_ranges_at_their_edges(dtype):
    tensors = [torch.tensor(v, dtype=torch.float64).to(getattr(torch, dtype)) for v in VALUES]

    def scenario(torcheck, attempt):
        layer = nn.Identity()
        torcheck.add_module(layer, check_nan=True, check_inf=True)
        for ends, negate in itertools.product(itertools.product(BOUNDS, BOUNDS), (False, True)):
            torcheck.add_module_output_range_check(layer, ends, negate)
            for tensor in tensors:
                attempt(layer, tensor)

    outcomes = agreed(scenario)
    assert None in outcomes and len(set(outcomes)) > 100


def test_unusual_bounds_and_outputs():
    base = torch.tensor([[0.5, 9, 2], [0.25, NAN, 3]])
    outputs = [base, base[:, ::2], base[0, 0], base[:1, :1].expand(4, 2), base[:, 2:].T]

    def scenario(torcheck, attempt):
        torcheck.verbose_on()
        per_channel = torch.tensor([0, 2.0]), torch.tensor([1, 3.0])
        for ends in [per_channel, [np.float32(0.25), np.int64(3)], torch.tensor([0.5, 2.5])]:
            layer = nn.Identity()
            torcheck.add_module(layer, 7, output_range=ends, check_nan=1)
            for output in outputs:
                attempt(layer, output)
        layer = nn.Identity()
        torcheck.add_module(layer, "", check_nan=True, check_inf=True)
        for number in (1j, complex(0, NAN), complex(INF, 0)):
            attempt(layer, torch.tensor([number]))
        attempt(torch.func.grad(lambda x: layer(x.log()).sum()), torch.tensor([1.0]))
        torcheck.verbose_off()
        attempt(torch.func.grad(lambda x: layer(x.log()).sum()), torch.tensor([-1.0]))

    outcomes = agreed(scenario)
    assert None in outcomes and outcomes[-1] == "RuntimeError: Module 's output contains NaN."


def test_outputs_are_checked_before_hooks_and_on_direct_calls():
    def scenario(torcheck, attempt):
        layer = nn.Identity()
        layer.register_forward_hook(lambda *call: call[2] + 10)
        torcheck.add_module_output_range_check(layer, (0, 1))
        attempt(layer, input=torch.ones(1))
        attempt(layer.forward, -torch.ones(1))

    assert agreed(scenario) == [
        None,
        "RuntimeError: Module's output should all > 0 and < 1. Some are out of range",
    ]


def replace(change):
    return lambda p: setattr(p, "data", change(p.data))


EDITS = {
    "none": (lambda p: p, False),
    "the sign of zero": (lambda p: p.data.view(-1)[0].neg_(), False),
    "new memory": (replace(torch.clone), False),
    "channels last": (replace(lambda t: t.contiguous(memory_format=torch.channels_last)), False),
    "one last bit": (lambda p: p.data.view(-1).view(torch.uint8)[-8:-7].add_(1), True),
    "reordered": (replace(lambda t: t.flip(0)), True),
    "negated": (replace(torch.neg), True),
    "reshaped": (replace(torch.flatten), True),
}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float64", "complex64"])
@pytest.mark.parametrize("edit", EDITS)
def test_what_counts_as_a_change(edit, dtype):
    change, counts = EDITS[edit]

    def scenario(torcheck, attempt):
        weight = nn.Parameter(torch.arange(24.0).view(2, 3, 2, 2).to(getattr(torch, dtype)))
        optimizer = torch.optim.SGD([weight])
        torcheck.register(optimizer)
        torcheck.add_tensor_unchanging_check(weight, "w")
        before = weight.data.clone()
        change(weight)
        attempt(optimizer.step)
        attempt(optimizer.step)
        weight.data = before
        attempt(optimizer.step)

    error = f"{HEADING}w should not change." if counts else None
    assert agreed(scenario) == [error, error, None]


class CallsItsBase(torch.optim.SGD):
    def step(self, closure=None):
        return super().step(closure)


@pytest.mark.parametrize(
    "make",
    [
        torch.optim.LBFGS,
        lambda parameters: torch.optim.AdamW(parameters, fused=True),
        lambda parameters: torch.optim.RMSprop(parameters, foreach=True),
        CallsItsBase,
    ],
)
def test_optimizers_with_closures(make):
    torch.optim.SGD(Net().parameters())  # Gives the base class its step hooks.

    def scenario(torcheck, attempt):
        layer, losses = nn.Linear(3, 1), []
        optimizer = make(layer.parameters())
        torcheck.register(optimizer)
        torcheck.add_module(layer, changing=True, check_nan=True)

        def closure():
            optimizer.zero_grad()
            losses.append(layer(torch.randn(9, 3)).square().mean())
            losses[-1].backward()
            return losses[-1]

        assert optimizer.step(closure=closure) is losses[0]
        layer.bias.data.fill_(NAN)
        attempt(optimizer.step, closure)

    assert agreed(scenario) == ["RuntimeError: Module's output contains NaN."]


def test_a_schedule_that_reaches_zero():
    def scenario(torcheck, attempt):
        layer = nn.Linear(3, 1)
        optimizer = torch.optim.SGD(layer.parameters())
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: epoch < 2)
        torcheck.register(optimizer)
        torcheck.add_tensor_changing_check(layer.bias, "bias")
        for _ in range(3):
            attempt(train, layer, optimizer)
            scheduler.step()

    with pytest.warns(UserWarning, match="has been overridden"):  # Only torcheck causes this.
        assert agreed(scenario) == [None, None, f"{HEADING}bias should change."]


@pytest.mark.parametrize("fused", [False, True])
def test_steps_that_a_scaler_skips(fused):
    def scenario(torcheck, attempt):
        layer, scaler = nn.Linear(3, 1), torch.amp.GradScaler("cpu")
        optimizer = torch.optim.Adam(layer.parameters(), fused=fused)
        torcheck.register(optimizer)
        torcheck.add_tensor_changing_check(layer.bias, "bias")
        for factor in (1, INF):
            scaler.scale(layer(torch.ones(3)).sum() * factor).backward()
            attempt(scaler.step, optimizer)
            if factor == 1:
                scaler.update()

    assert agreed(scenario) == [None, f"{HEADING}bias should change." if fused else None]


def random_scenario(seed):
    def scenario(torcheck, attempt):
        rng, model = random.Random(seed), Net()
        pick, modules, named = rng.choice, list(model.modules()), list(model.named_parameters())
        optimizers = [
            torch.optim.SGD(model.parameters(), lr=0.1),
            torch.optim.Adam(model.last.parameters()),
        ]

        def some(things):
            return rng.sample(things, rng.randint(0, 2))

        def options(**choices):
            return {name: pick(values) for name, values in choices.items() if rng.random() < 0.5}

        names = {"module_name": [None, "a", "b"]}
        flags = {"changing": [True, False, None, 1, 0], "check_nan": [0, 1], "check_inf": [0, 1]}
        ranges = [(0, 1), (None, 0.5), (-0.2, None), [-9, 9], (None, None)]
        negation = {"negate_range": [False, True]}
        kinds = ["changing", "unchanging", "nan", "inf"]
        for optimizer in rng.sample(optimizers, pick([1, 2, 2])):
            torcheck.register(optimizer)
            # torcheck fails if a tensor's first check is not one for change, and a later one is.
            for name, p in named:
                attempt(torcheck.add_tensor, p, name, changing=pick([True, False]))

        def add_to_tensor():
            name, tensor = pick(named)
            if rng.random() < 0.5:
                return torcheck.add_tensor(tensor, name, **options(**names, **flags))
            getattr(torcheck, f"add_tensor_{pick(kinds)}_check")(tensor, "t", **options(**names))

        def switch():
            verb = pick(["enable", "enable", "disable"])
            form, things = pick([("", []), ("_modules", modules), ("_optimizers", optimizers)])
            if form == "":
                chosen = options(optimizers=[some(optimizers)], modules=[some(modules)])
                return getattr(torcheck, verb)(**chosen)
            getattr(torcheck, verb + form)(*some(things))

        def show_verbosity():
            pick([torcheck.verbose_on, torcheck.verbose_off, torcheck.verbose_off])()
            raise ValueError(torcheck.is_verbose())

        actions = [
            add_to_tensor,
            lambda: torcheck.add_module(
                pick(modules), **options(**names, **flags, **negation, output_range=ranges)
            ),
            lambda: getattr(torcheck, f"add_module_{pick(kinds)}_check")(
                pick(modules), **options(**names)
            ),
            lambda: torcheck.add_module_output_range_check(
                pick(modules), pick(ranges), **options(**names, **negation)
            ),
            switch,
            show_verbosity,
            lambda: pick(named)[1].data.view(-1)[0].fill_(pick([NAN, INF, -INF, 0, -0.0, 1])),
            lambda: pick(named)[1].data.normal_(),
            lambda: pick(named)[1].requires_grad_(pick([False, True, True])),
            lambda: model(torch.randn(2, 3)),
            lambda: train(model, pick(optimizers)),
            lambda: pick(optimizers).step(),
            lambda: pick(optimizers).step(),
        ]
        for _ in range(60):
            attempt(pick(actions))

    return scenario


def test_random_scenarios():
    seen = ""
    for seed in range(150):
        seen += "".join(filter(None, agreed(random_scenario(seed))))
    for words in [
        "should change.",
        "should not change.",
        "weight contains NaN.",
        "bias contains inf.",
        "output contains NaN.",
        "output contains inf.",
        "out of range",
        "shouldn't all",
        "The tensor is:",
        "KeyError",
        "doesn't belong",
    ]:
        assert words in seen


def test_renaming_warns():
    def scenario(torcheck, attempt):
        layer = nn.Linear(1, 1, bias=False)
        optimizer = torch.optim.SGD(layer.parameters())
        torcheck.register(optimizer)
        torcheck.add_module_nan_check(layer)
        attempt(torcheck.add_module_inf_check, layer, "new")

    agreed(scenario)
    ((_, warned),) = history(scenario, replacement)
    assert [text for _, text in warned] == [
        "weight is renamed as Module new's weight",
        "Module's output is renamed as Module new's output.",
    ]

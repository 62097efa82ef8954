"""Runs twice: as it is, and from test_deferred.py with the probes of a GPU."""

import copy
import gc
import math
import os
import subprocess
import sys
import weakref

import pytest
import torch
import torchvet
from lines import line_of
from torch import nn
from torch.utils.checkpoint import checkpoint
from torchvet import InputError, NumericError, TrainingWarning, watch

pytestmark = pytest.mark.filterwarnings("error::torchvet.TrainingWarning")
DEFERRED = "TORCHVET_PROBES" in os.environ
GOOD, ZEROS = torch.linspace(0.5, 2, 8).view(2, 4), torch.zeros(2, 4)


class Length(nn.Module):
    def forward(self, x):
        return x.square().sum(1).sqrt()


class Net(nn.Module):
    """Zeros give a finite loss and NaN gradients, and negative inputs a NaN loss."""

    def __init__(self):
        super().__init__()
        self.body, self.length = nn.Linear(4, 4, bias=False), Length()

    def forward(self, x):
        return self.length(self.body(x.sqrt())).mean()


def sgd(model, **options):
    return torch.optim.SGD(model.parameters(), **{"lr": 0.01} | options)


def step(model, optimizer, x=GOOD):
    optimizer.zero_grad()
    model(x).sum().backward()
    optimizer.step()


def train(model, optimizer, steps, x=GOOD):
    for _ in range(steps):
        step(model, optimizer, x)


def stopped(model, run):
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(NumericError) as caught:
        run()
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    return caught.value


@pytest.mark.parametrize("kind", [{}, {"foreach": True}, {"fused": True}])
def test_stops_before_the_step_and_goes_on_after(kind):
    model = Net()
    optimizer = torch.optim.AdamW(model.parameters(), **kind)
    with watch(model, optimizer) as running:
        train(model, optimizer, 2)
        error = stopped(model, lambda: step(model, optimizer, ZEROS))
        assert line_of(error) == "return x.square().sum(1).sqrt()"
        assert (error.step, error.operator, error.finding.module) == (3, "SqrtBackward0", "length")
        assert error.finding.tensors == ("body.weight",)
        step(model, optimizer)
        error = stopped(model, lambda: step(model, optimizer, -GOOD))
        assert "x.sqrt()" in line_of(error) and "the loss is NaN" in str(error)
    assert [finding.rule for finding in running.findings] == ["nan/gradient", "nan/forward"]


def test_the_harmless_birth_is_not_the_one_named():
    class Two(Net):
        def forward(self, x):
            discarded = torch.where(x > 9, (-x).log(), x)
            return self.length(self.body(discarded)).mean() + (x.min() - 0.1).acos()

    model = Two()
    optimizer = sgd(model)
    with watch(model, optimizer):
        train(model, optimizer, 2)
        assert stopped(model, lambda: step(model, optimizer, GOOD + 1)).operator == "acos"


@pytest.mark.parametrize("rows", [2, 1 << 14])
def test_bad_data_is_named_where_it_comes_in(rows):
    class Scaled(Net):
        def forward(self, x):
            scaled = x * 2
            return self.body(scaled).mean()

    model, x = Scaled(), torch.ones(rows, 4)
    x[1, 1] = math.nan
    optimizer = sgd(model)
    with watch(model, optimizer):
        error = stopped(model, lambda: step(model, optimizer, x))
    assert line_of(error) == "scaled = x * 2" and "no watched operator had made" in str(error)


def test_a_loss_that_the_loop_skips_is_harmless():
    model = Net()
    optimizer = sgd(model)
    with watch(model, optimizer) as running:
        assert model(-GOOD).isnan()
        step(model, optimizer)
    assert not running.findings


def test_accumulation_with_clipping_names_the_batch_in_the_middle(tmp_path):
    model = nn.Sequential(nn.Dropout(0.5), Net())
    optimizer = sgd(model)

    def accumulate():
        for x in (GOOD, ZEROS, 2 * GOOD):
            torch.manual_seed(3)
            model(x).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()

    with watch(model, optimizer, witness_dir=tmp_path):
        error = stopped(model, accumulate)
    assert error.operator == "SqrtBackward0"
    assert torch.equal(torch.load(error.finding.witness, weights_only=True)["inputs"][0], ZEROS)
    assert torchvet.replay(nn.Sequential(nn.Dropout(0.5), Net()), error.finding.witness)


def test_a_witness_replays_dropout_and_the_weights_of_its_step(tmp_path):
    def build():
        return nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.3), Length())

    model = build()
    optimizer = sgd(model)
    with pytest.raises(NumericError) as caught, watch(model, optimizer, witness_dir=tmp_path):
        train(model, optimizer, 1000)
    assert caught.value.step > 1
    replayed = torchvet.replay(build(), caught.value.finding.witness)
    assert replayed.not_finite and (replayed.output == 0).sum() == 1


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(reentrant):
    class Saving(Net):
        def forward(self, x):
            return checkpoint(self.length, self.body(x), use_reentrant=reentrant)

    model = Saving()
    optimizer = sgd(model)
    with watch(model, optimizer):
        train(model, optimizer, 2)
        error = stopped(model, lambda: step(model, optimizer, ZEROS))
    assert line_of(error) == "return x.square().sum(1).sqrt()"


@pytest.mark.parametrize("fused", [False, True])
def test_steps_that_grad_scaler_skips_are_harmless(fused):
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 1))
    optimizer = torch.optim.AdamW(model.parameters(), fused=fused)
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**127, backoff_factor=2.0**-10)

    def scaled_step(x):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.float16):
            loss = model(x).float().square().mean() + 10
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()

    with watch(model, optimizer, patience=3) as running:
        for _ in range(20):
            scaled_step(GOOD)
        assert 1 <= scaler.get_scale() < 2**20 and not running.findings
        with pytest.raises(NumericError, match="the loss is"):
            scaled_step(GOOD * 1e6)
            running.close()


@pytest.mark.parametrize("fused", [False, True])
def test_a_gradient_that_no_scale_can_save(fused):
    model = Net()
    optimizer = torch.optim.AdamW(model.parameters(), fused=fused)
    scaler = torch.amp.GradScaler("cpu")

    def scaled_steps():
        for _ in range(50):
            optimizer.zero_grad()
            scaler.scale(model(ZEROS)).backward()
            scaler.step(optimizer)
            scaler.update()

    with watch(model, optimizer) as running:
        error = stopped(model, scaled_steps)
        running.pause()
    assert line_of(error) == "return x.square().sum(1).sqrt()"
    assert "GradScaler keeps skipping steps" in str(error)


def test_a_closure_is_checked_inside_the_step():
    model = Net()
    optimizer = torch.optim.LBFGS(model.parameters(), lr=0.01, max_iter=3)

    def closure_step(x):
        def closure():
            optimizer.zero_grad()
            loss = model(x)
            loss.backward()
            return loss

        optimizer.step(closure)

    with watch(model, optimizer) as running:
        closure_step(GOOD)
        assert running.steps == 1
        assert stopped(model, lambda: closure_step(ZEROS)).operator == "SqrtBackward0"


def test_a_buffer_is_checked_and_a_mask_is_not():
    class Tracking(Net):
        def __init__(self):
            super().__init__()
            self.register_buffer("mask", torch.tensor([0, -math.inf]))
            self.register_buffer("level", torch.zeros(()))

        def forward(self, x):
            self.level = 0.9 * self.level + x.min().log()
            return self.body(x)

    model = Tracking()
    optimizer = sgd(model)
    with watch(model, optimizer):
        train(model, optimizer, 2)
        with pytest.raises(NumericError, match="`log` gave -inf, and the buffer `level` is inf"):
            step(model, optimizer, ZEROS)


def test_placeholders_and_masks_that_are_built_later_are_healthy():
    class Keeping(Net):
        def __init__(self):
            super().__init__()
            self.register_buffer("threshold", torch.tensor(math.nan))
            self.register_buffer("best", torch.zeros(()))
            self.register_buffer("mask", None)

        def forward(self, x):
            self.best = torch.tensor(math.inf)
            self.mask = torch.ones(2, 4).tril().log()
            return (self.body(x) + self.mask).softmax(1)[:, 0]

    model = Keeping()
    optimizer = sgd(model)
    with watch(model, optimizer) as running:
        train(model, optimizer, 3)
    assert not running.findings


def test_a_written_nan_that_spreads_to_a_buffer_is_reported_at_the_close():
    model = nn.BatchNorm1d(4)
    with pytest.raises(NumericError, match="buffer `running_mean`"), watch(model, sgd(model)):
        model(GOOD.masked_fill(GOOD > 1.9, math.nan))


def test_a_running_statistic_that_overflows_in_the_first_step():
    model = nn.Sequential(nn.BatchNorm1d(4))
    optimizer = sgd(model)
    message = "`batch_norm` gave inf, and the buffer `0.running_var` is infinite"
    with pytest.raises(NumericError, match=message), watch(model, optimizer):
        step(model, optimizer, GOOD * 1e25)


def test_a_sparse_gradient():
    model = nn.Sequential(nn.Embedding(3, 4, padding_idx=0, sparse=True), Length())
    optimizer = torch.optim.SparseAdam(model.parameters())
    nn.init.zeros_(model[0].weight[1])
    with watch(model, optimizer):
        step(model, optimizer, torch.tensor([0, 2]))
        error = stopped(model, lambda: step(model, optimizer, torch.tensor([1])))
    assert error.operator == "SqrtBackward0"


@pytest.mark.skipif(DEFERRED, reason="compiling once is enough")
def test_a_compiled_step():
    model = nn.Linear(4, 4)
    optimizer = sgd(model)
    compiled = torch.compile(lambda x: step(model, optimizer, x), backend="aot_eager")
    with watch(model, optimizer) as running, pytest.warns(UserWarning, match="compiled code"):
        compiled(GOOD)
        stopped(model, lambda: compiled(GOOD / 0))
    assert running.steps == 1
    with watch(model, optimizer) as running:
        step(model, optimizer)
    assert not running.notices


@pytest.mark.parametrize("width", [4, 1 << 16])
def test_an_optimizer_that_ruins_a_weight(width):
    model = nn.Linear(width, 1)
    optimizer = torch.optim.Adam(model.parameters(), eps=0)
    with pytest.raises(NumericError, match="`weight` is NaN after a step"), watch(model, optimizer):
        step(model, optimizer, torch.zeros(1, width))


def test_an_optimizer_that_takes_the_root_of_a_negative_number():
    model = nn.Linear(1 << 16, 2, bias=False)
    model.first = nn.Parameter(torch.ones(1))
    optimizer = torch.optim.RMSprop([model.first, model.weight], centered=True)
    x = torch.ones(1, 1 << 16)
    with pytest.raises(NumericError, match="`weight` is NaN after a step"), watch(model, optimizer):
        train(model, optimizer, 2, x)
        optimizer.state[model.weight]["grad_avg"][0, 0] = 10
        step(model, optimizer, x)


def test_a_weight_that_is_ruined_between_steps():
    model = Net()
    optimizer = sgd(model)
    with (
        pytest.raises(NumericError, match="parameter `body.weight` is NaN"),
        watch(model, optimizer),
    ):
        step(model, optimizer)
        model.body.weight.detach().numpy()[0, 0] = math.nan
        step(model, optimizer)


def test_an_operator_that_refuses_a_nan_says_where_it_came_from():
    if DEFERRED:
        pytest.skip("a device does not raise at the operator")
    model = Net()
    with watch(model, sgd(model)), pytest.raises(RuntimeError, match=r"`sqrt` gave NaN at .*py:"):
        torch.multinomial((-GOOD).sqrt(), 1)


class Stuck(nn.Module):
    def __init__(self):
        super().__init__()
        for name in ("trains", "unused", "flat", "left_out", "slow", "fixed"):
            setattr(self, name, nn.Parameter(torch.ones(4)))
        self.fixed.requires_grad_(False)

    def forward(self, x):
        return x * self.trains + self.flat.round() + self.left_out + 1e-12 * self.slow + self.fixed


def test_stuck_parameters_are_reported_once_with_their_causes():
    model = Stuck()
    optimizer = torch.optim.SGD([p for p in model.parameters() if p is not model.left_out], lr=0.1)
    with watch(model, optimizer, patience=5) as running:
        train(model, optimizer, 5)
        assert not running.findings
        with pytest.warns(TrainingWarning) as warned:
            train(model, optimizer, 12)
    assert len(warned) == 3
    assert {f.tensors: (f.rule, f.level) for f in running.findings} == {
        ("unused",): ("gradient/unused-parameter", "error"),
        ("flat",): ("gradient/always-zero", "error"),
        ("left_out",): ("gradient/not-optimized", "error"),
        ("slow",): ("gradient/lost-update", "note"),
    }


def test_strict_raises_for_a_stuck_parameter():
    model = Stuck()
    optimizer = sgd(model)
    with pytest.raises(torchvet.FindingsError), watch(model, optimizer, patience=2, strict=True):
        train(model, optimizer, 3)


def test_each_optimizer_counts_its_own_steps():
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 1))
    often, seldom = sgd(model[0]), sgd(model[1])
    with watch(model, [often, seldom], patience=2) as running:
        for _ in range(3):
            train(model, often, 7)
            step(model, seldom)
    assert not running.findings and running.steps == 24


def test_a_step_that_calls_its_base_counts_once():
    class Clipped(torch.optim.SGD):
        def step(self):
            nn.utils.clip_grad_norm_(self.param_groups[0]["params"], 1.0)
            super().step()

    model = Net()
    model.spare = nn.Parameter(torch.ones(1))
    sgd(model)  # A class's step runs the hooks from its first instance on.
    optimizer = Clipped(model.parameters(), lr=0.01)
    with watch(model, optimizer, patience=4) as running:
        train(model, optimizer, 4)
        assert (running.steps, running.findings) == (4, [])
        with pytest.warns(TrainingWarning, match="spare"):
            step(model, optimizer)


def test_a_group_that_is_added_later_is_checked():
    model = nn.Sequential(nn.Linear(4, 4), Net())
    optimizer = sgd(model[0])
    model[0].requires_grad_(False).forward = lambda x: x
    with watch(model, optimizer):
        step(model, optimizer)
        optimizer.add_param_group({"params": model[1].parameters()})
        assert stopped(model, lambda: step(model, optimizer, ZEROS)).step == 2


@pytest.mark.parametrize("how", ["optimizer", "in place", "data", "stale gradient"])
def test_a_frozen_parameter_that_changes(how):
    model = nn.Sequential(nn.Linear(4, 4, bias=False), nn.Linear(4, 1))
    optimizer, weight = sgd(model), model[0].weight
    weight.requires_grad_(how == "optimizer")
    frozen = () if how == "stale gradient" else "0"
    with pytest.warns(TrainingWarning), watch(model, optimizer, frozen=frozen) as running:
        step(model, optimizer)
        if how == "stale gradient":
            weight.grad = torch.ones_like(weight)
            optimizer.step()
        elif how != "optimizer":
            (weight if how == "in place" else weight.data)[0, 0] += 1e-6
        step(model, optimizer)
        assert running.findings or how == "data"
    (finding,) = running.findings
    assert (finding.rule, finding.tensors) == ("gradient/should-be-frozen", ("0.weight",))


def test_a_moving_average_and_a_load_during_a_pause_are_healthy():
    model = nn.Sequential(nn.Linear(4, 4).requires_grad_(False), nn.Linear(4, 1))
    model[1].average = nn.Parameter(torch.zeros(1), requires_grad=False)
    optimizer = sgd(model)
    with watch(model, optimizer, frozen="0.*", patience=2) as running:
        for _ in range(6):
            step(model, optimizer)
            model[1].average.data.lerp_(model[1].bias.data, 0.1)
            with running.paused():
                model[0].reset_parameters()
    assert not running.findings


class Parts(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(4, 4)

    def forward(self, x):
        hidden = self.rnn(x)[0]
        return {"scores": hidden.sigmoid(), "extras": (x * 10, torch.tensor([99]))}


@pytest.mark.parametrize(
    ("ranges", "named"),
    [
        ((0, 20), None),
        ((0, 1), "`extras.0` in the output reaches 20"),
        ({"scores": (0, 1), "rnn": (-1, 1)}, None),
        ({"extras": (0, 20)}, "`extras.1` in the output reaches 99"),
        ({"rnn.1": (0.99, math.inf)}, "`1` in the output of `rnn`"),
    ],
)
def test_output_ranges(ranges, named):
    model = Parts()

    def run():
        with watch(model, sgd(model), output_range=ranges):
            model(GOOD)

    if named is None:
        run()
    else:
        with pytest.raises(NumericError, match=named):
            run()


def test_the_range_of_a_hugging_face_output():
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(vocab_size=50, n_embd=16, n_layer=1, n_head=2)
    model, ids = transformers.GPT2LMHeadModel(config), torch.arange(6)[None]
    with watch(model, sgd(model), output_range={"logits": (-1, 1), "loss": (1, 9)}):
        model(ids, labels=ids)
    with (
        pytest.raises(NumericError, match="`last_hidden_state` in the output of `transformer`"),
        watch(model, sgd(model), output_range={"transformer.last_hidden_state": (-1, 1)}),
    ):
        model(ids)


def test_bad_arguments():
    model = Parts()
    for options, complaint in [
        ({"frozen": "rnm"}, "matches no parameter"),
        ({"patience": 0}, "give 1 or more"),
        ({"output_range": (1, 0)}, "lower end first"),
        ({"output_range": "wide"}, "no ranges"),
    ]:
        with pytest.raises(InputError, match=complaint):
            watch(model, sgd(model), **options)
    with pytest.raises(InputError, match="Optimizer"):
        watch(model, model.parameters())
    with pytest.raises(InputError, match="nn.Module"):
        watch(sgd(model), model)
    with (
        pytest.raises(InputError, match="`score`.*has scores, extras.0"),
        watch(model, sgd(model), output_range={"score": (0, 1)}),
    ):
        model(GOOD)


def test_copies_and_saved_models_carry_no_watch(tmp_path):
    model = nn.Sequential(nn.Linear(4, 4))
    optimizer = sgd(model)
    with watch(model, optimizer, output_range={"0": (-9, 9)}, witness_dir=tmp_path):
        step(model, optimizer)
        assert copy.deepcopy(model)(GOOD * 1e3).abs().max() > 9
        copy.deepcopy(optimizer).step()
        torch.save(model, tmp_path / "model.pt")
    assert not model._forward_hooks and not model[0]._forward_hooks
    assert b"torchvet" not in (tmp_path / "model.pt").read_bytes()
    assert torch.equal(torch.load(tmp_path / "model.pt", weights_only=False)(GOOD), model(GOOD))


def test_a_model_whose_batches_are_kept_can_be_traced_and_mapped(tmp_path):
    model = nn.Linear(4, 4)
    with watch(model, sgd(model), witness_dir=tmp_path, output_range=(-99, 99)):
        assert torch.equal(torch.jit.trace(model, GOOD)(GOOD), model(GOOD))
        assert torch.allclose(torch.func.vmap(model)(GOOD), model(GOOD))


def test_pause_and_close():
    model = Net()
    optimizer = sgd(model)
    running = watch(model, optimizer)
    with running.paused():
        model(-GOOD).backward()
    stopped(model, lambda: step(model, optimizer, ZEROS))
    running.close()
    running.close()
    with pytest.raises(InputError, match="closed"):
        running.resume()
    step(model, optimizer, ZEROS)
    assert model.body.weight.isnan().any()


def test_a_watch_ends_with_its_optimizer():
    model = Net()
    watch(model, sgd(model), output_range=(0, 1))
    gone = weakref.ref(model)
    del model
    gc.collect()
    gc.collect()
    assert gone() is None
    Net()(-GOOD).backward()


def test_a_program_can_end_with_the_watch_on():
    program = """
import torch, torchvet
model = torch.nn.Linear(2, 2)
optimizer = torch.optim.SGD(model.parameters())
torchvet.watch(model, optimizer)
for x in torch.utils.data.DataLoader(torch.ones(4, 2), num_workers=1):
    model(x.where(x > 0, -torch.inf)).sum().backward()
    optimizer.step()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.skipif(DEFERRED, reason="compiling once is enough")
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_compiled_graph_stays_whole(backend):
    from torch._dynamo.testing import CompileCounterWithBackend

    torch.compiler.reset()
    counter = CompileCounterWithBackend(backend)
    model = Net()
    compiled, optimizer = torch.compile(model, backend=counter, fullgraph=True), sgd(model)
    with pytest.warns(UserWarning, match="does not look inside compiled code"):
        running = watch(compiled, optimizer, output_range={"": (0, 9), "body": (-9, 9)})
    with running:
        train(compiled, optimizer, 3)
        error = stopped(model, lambda: step(compiled, optimizer, ZEROS))
        assert "the gradient of `body.weight` is NaN" in str(error)
        assert "the output reaches" in str(stopped(model, lambda: compiled(GOOD * 1e6)))
    assert counter.frame_count == 1 and len(running.notices) == 1

"""Runs twice: as it is, and from test_deferred.py with the probes of a GPU."""

import math
import os
import pickle
import threading

import pytest
import torch
import torchvet
from lines import line_of
from torch import nn
from torch.nn import functional as F
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.checkpoint import checkpoint
from torchvet import NumericError, trap

immediate = pytest.mark.skipif("TORCHVET_PROBES" in os.environ, reason="a device reports later")
LARGE = 1 << 18


class Entropy(nn.Module):
    def forward(self, p):
        log_p = torch.log(p)
        return (p * log_p).sum()


def test_names_the_line_the_module_the_operands_and_the_infinity():
    model = nn.Sequential(nn.Identity(), nn.Sequential(Entropy()))
    with pytest.raises(NumericError) as caught, trap():
        model(torch.tensor([[0.0, 0.25, 0.5]]))
    error = caught.value
    assert line_of(error) == "return (p * log_p).sum()"
    assert (error.operator, error.finding.module) == ("mul", "1.0")
    assert error.finding.rule == "nan/forward"
    assert "float32[1, 3] in [0, 0.5]" in str(error)
    assert "log_p = torch.log(p)" in str(error) and "`log` gave -inf" in str(error)
    assert pickle.loads(pickle.dumps(error)).finding == error.finding


@immediate
def test_raises_at_the_operator():
    reached = []
    with pytest.raises(NumericError), trap():
        torch.tensor([-1.0]).sqrt()
        reached.append(True)
    assert not reached


def test_an_infinity_counts_only_when_asked():
    with trap():
        assert torch.zeros(2).log().isinf().all()
    with pytest.raises(NumericError, match="`log` gave -inf"), trap(inf=True):
        torch.zeros(2).log()
    with pytest.raises(NumericError, match="`to` gave inf"), trap(inf=True):
        torch.full((2,), 1e6).half()


def test_backward_gives_the_forward_line():
    x = torch.zeros(3, requires_grad=True)
    with pytest.raises(NumericError) as caught, trap():
        squares = x * x
        length = squares.sum().sqrt()
        length.backward()
    assert line_of(caught) == "squares = x * x"
    assert (caught.value.operator, caught.value.finding.rule) == ("MulBackward0", "nan/gradient")
    assert "`SqrtBackward0` gave inf" in str(caught.value)
    assert "length = squares.sum().sqrt()" in str(caught.value)


def test_the_last_derivative_of_autograd_grad_is_trapped():
    x = torch.zeros(3, requires_grad=True)
    with pytest.raises(NumericError) as caught, trap():
        root = x.sqrt()
        torch.autograd.grad(root, x, torch.zeros(3))
    assert line_of(caught) == "root = x.sqrt()"


@pytest.mark.parametrize(
    "function",
    [
        torch.linalg.vector_norm,
        torch.std,
        torch.prod,
        lambda x: x.norm(p=3),
        lambda x: F.normalize(x),
        lambda x: torch.cdist(x, x),
        lambda x: x.relu().sqrt().mul(2),
        lambda x: x ** x.detach(),
        lambda x: F.cosine_similarity(x, x),
    ],
)
def test_a_nan_that_a_derivative_masks_itself_is_no_birth(function):
    x = torch.zeros(2, 3, requires_grad=True)
    with trap():
        function(x).sum().backward()
    assert x.grad.isfinite().all()


def test_a_custom_backward_gives_both_lines():
    class Root(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.abs()

        @staticmethod
        def backward(ctx, gradient):
            return (-gradient).sqrt()

    with pytest.raises(NumericError) as caught, trap():
        Root.apply(torch.ones(2, requires_grad=True)).sum().backward()
    assert line_of(caught) == "return x.abs()"
    assert "TORCHVET_PROBES" in os.environ or "(-gradient).sqrt()" in str(caught.value)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointed_backward_gives_the_forward_line(reentrant):
    def block(x):
        root = x.sqrt()
        return root * 0

    with pytest.raises(NumericError) as caught, trap():
        checkpoint(
            block, torch.zeros(2, requires_grad=True), use_reentrant=reentrant
        ).sum().backward()
    assert line_of(caught) == "root = x.sqrt()"


@pytest.mark.parametrize("size", [4, LARGE])
@pytest.mark.parametrize("kind", [{}, {"foreach": True}, {"fused": True}])
def test_optimizer_code(size, kind):
    weights = [nn.Parameter(torch.ones(size)) for _ in range(2)]
    for weight in weights:
        weight.grad = torch.ones(size)
    weights[1].grad[-1] = 0
    optimizer = torch.optim.Adam(weights, eps=0, **kind)
    with pytest.raises(NumericError) as caught, trap():
        optimizer.step()
    assert line_of(caught) == "optimizer.step()"


@immediate
@pytest.mark.parametrize("size", [4, LARGE])
@pytest.mark.parametrize(
    ("fault", "operator"),
    [("eps", "addcdiv_"), ("gradient", "addcdiv_"), ("state", "optimizer.step")],
)
def test_optimizer_code_after_a_trapped_backward(size, fault, operator):
    weight = nn.Parameter(torch.ones(size))
    optimizer = torch.optim.Adam([weight], eps=0 if fault == "eps" else 1e-8, foreach=False)
    with pytest.raises(NumericError) as caught, trap():
        optimizer.step()
        if fault == "eps":
            (weight * 0).sum().backward()
        elif fault == "gradient":
            (weight - 1).sqrt().sum().backward()
        else:
            weight.sum().backward()
            optimizer.step()
            optimizer.state[weight]["exp_avg"].numpy()[-1] = math.inf
            weight.sum().backward()
        optimizer.step()
    assert (line_of(caught), caught.value.operator) == ("optimizer.step()", operator)


def steps_with(optimizer, count=2, scale=1):
    for _ in range(count):
        (optimizer.param_groups[0]["params"][0] * scale).sum().backward()
        optimizer.step()


@pytest.mark.parametrize("raises", [False, True])
def test_the_trap_holds_after_a_step(raises):
    weight = nn.Parameter(torch.ones(4))
    optimizer = torch.optim.Adam([weight])
    with pytest.raises(NumericError, match="`log` gave NaN"), trap(), trap():
        steps_with(optimizer)
        if raises:
            optimizer.state[weight]["exp_avg"] = torch.zeros(3)
            with pytest.raises(RuntimeError, match="size"):
                steps_with(optimizer)
        (-weight).log()


def test_a_step_that_overflows_is_named_when_that_gives_a_nan():
    weight = nn.Parameter(torch.ones(4))
    optimizer = torch.optim.SGD([weight], lr=1e30)
    with pytest.raises(NumericError, match="gave -inf") as caught, trap():
        steps_with(optimizer, 1, 0)
        steps_with(optimizer, 1, 1e30)
        weight * 0
    assert "optimizer.step()" in str(caught.value)


def test_a_loaded_state_and_a_global_hook_are_followed():
    weight = nn.Parameter(torch.ones(4))
    optimizer = torch.optim.Adam([weight])
    with trap():
        steps_with(optimizer)
    with (
        register_optimizer_step_post_hook(lambda *_: (-weight).sqrt()),
        pytest.raises(NumericError, match="`sqrt`"),
        trap(),
    ):
        steps_with(optimizer, 1)
    damaged = optimizer.state_dict()
    damaged["state"][0]["exp_avg_sq"].fill_(-1e3)
    optimizer.load_state_dict(damaged)
    with pytest.raises(NumericError, match="sqrt"), trap():
        steps_with(optimizer, 1)


@immediate
def test_a_compiled_step_is_compiled_once_for_all_traps():
    from torch._dynamo.testing import CompileCounter

    weight, counter = nn.Parameter(torch.ones(4)), CompileCounter()
    weight.grad = torch.ones(4)
    optimizer = torch.optim.SGD([weight], lr=0.25)
    step, counts = torch.compile(optimizer.step, backend=counter), []
    for _ in range(4):
        with trap():
            step()
        counts.append(counter.frame_count)
    assert counts[1] == counts[-1] > 0 and not weight.any()


INF = math.inf
ARITHMETIC = {
    "add": (lambda a, b: a + b, INF, -INF),
    "add_": (lambda a, b: a.add_(b), INF, -INF),
    "sub": (lambda a, b: a - b, INF, INF),
    "rsub": (torch.rsub, INF, INF),
    "mul": (lambda a, b: a * b, INF, 0),
    "mul_": (lambda a, b: a.mul_(b), INF, 0),
    "div": (lambda a, b: a / b, 0, 0),
    "true_divide": (torch.true_divide, 0, 0),
    "addcdiv_": (lambda a, b: a.addcdiv_(b, b), 1, 0),
    "addcmul_": (lambda a, b: a.addcmul_(b, b), -INF, INF),
    "lerp_": (lambda a, b: a.lerp_(b, 0.1), INF, INF),
    "_foreach_div_": (lambda a, b: torch._foreach_div_([a], [b]), 0, 0),
    "sqrt": (lambda a, b: a.sqrt(), -1, 0),
    "matmul": (lambda a, b: a.view(512, -1) @ b.view(-1, 512), INF, 0),
    "linear": (lambda a, b: F.linear(a.view(512, -1), b.view(-1, 512)), INF, 0),
    "conv2d": (lambda a, b: F.conv2d(a.view(4, 64, 32, 32), b.view(4096, 64, 1, 1)[::63]), INF, 0),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
@pytest.mark.parametrize("name", ARITHMETIC)
def test_one_bad_element_on_any_thread(name, dtype):
    function, first, second = ARITHMETIC[name]
    for place in (0, LARGE - 1):
        a, b = torch.ones(LARGE, dtype=dtype), torch.ones(LARGE, dtype=dtype)
        with trap(inf=True):
            function(a.clone(), b)
        a[place], b[place] = first, second
        with pytest.raises(NumericError) as caught, trap():
            function(a, b)
        assert caught.value.operator == name


@pytest.mark.parametrize("size", [4, LARGE])
def test_a_nan_in_an_input_is_no_birth(size):
    x = torch.ones(size)
    x[-1] = math.nan
    with trap(inf=True):
        x.clone().mul_(2).exp_()
        assert (x + 1).softmax(0).sum().isnan()
        x.div_(3)
        torch.ones(size).masked_fill(x.isnan(), math.nan).log()
        torch.ones(size) * math.nan


def test_a_nan_in_one_tensor_of_a_list_hides_no_birth_in_another():
    tensors = [torch.tensor([math.nan]), torch.tensor([-1.0])]
    with pytest.raises(NumericError), trap():
        torch._foreach_sqrt_(tensors)


@pytest.mark.parametrize("size", [64, LARGE])
def test_uninitialised_memory_is_no_birth(size):
    torch.use_deterministic_algorithms(True)  # This fills it with NaN.
    try:
        with trap(inf=True):
            x = torch.empty(2, size)
            x[0] = 1
            assert (x * 0).isnan().any()
            torch.add(x[0], 1, out=torch.empty(size))
            torch.empty_like(x).normal_().mul_(2)
            nn.Linear(size, 2)
    finally:
        torch.use_deterministic_algorithms(False)


def test_memory_that_was_filled_is_watched_again():
    with pytest.raises(NumericError), trap():
        x = torch.empty(2, 3)
        x[0], x[1] = 1, -1
        x.log()


def test_masks_are_no_births():
    scores = torch.randn(4, 4, requires_grad=True)
    with trap(inf=True):
        mask = torch.full((4, 4), -math.inf).triu(1)
        (scores + mask).softmax(1).square().sum().backward()
        scores.masked_fill(mask < 0, -math.inf).logsumexp(1).sum().backward()
    assert scores.grad.isfinite().all()


def test_a_decorated_generator_is_covered_and_its_consumer_is_not():
    @trap()
    def roots(*values):
        for value in values:
            yield torch.tensor(value).sqrt()

    running = roots(4.0, -1.0)
    assert (-next(running)).sqrt().isnan()
    with pytest.raises(NumericError) as caught:
        next(running)
    assert line_of(caught.value) == "yield torch.tensor(value).sqrt()"


def test_decorator_nesting_and_the_end_of_the_block():
    @trap()
    def root(x):
        return x.sqrt()

    for _ in range(2):
        with pytest.raises(NumericError):
            root(-torch.ones(1))
    with trap(inf=True):
        with trap():
            torch.zeros(1).log()
        root(torch.ones(1))
    with pytest.raises(NumericError), trap(inf=True):
        root(torch.ones(1))
        torch.zeros(1).log()
    assert (-torch.ones(1)).sqrt().isnan()


def test_other_threads_are_left_alone():
    results = []
    with trap():
        thread = threading.Thread(target=lambda: results.append((-torch.ones(1)).sqrt()))
        thread.start()
        thread.join()
    assert results[0].isnan()


def test_unusual_tensors_and_modes():
    with trap():
        assert torch.empty(3, device="meta").log().is_meta
        torch.eye(3).to_sparse().mul(2).to_dense()
        torch.fft.irfft(torch.fft.rfft(torch.ones(8)).conj())
        torch.nested.nested_tensor([torch.ones(2), torch.ones(3)], layout=torch.jagged).sin()
        torch.func.vmap(torch.func.grad(lambda x: x.sin().sum()))(torch.ones(2, 3))
        with torch.inference_mode():
            torch.ones(0).add_(1)
        with torch._subclasses.FakeTensorMode():
            torch.zeros(2).log()
    with pytest.raises(NumericError), trap():
        torch.func.vmap(torch.sqrt)(-torch.ones(2, 3))
    with pytest.raises(NumericError), trap(), torch.inference_mode():
        (-torch.ones(2)).sqrt()


def test_a_dispatch_mode_sees_no_probe():
    class Names(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            seen.append(op.__name__)
            return op(*args, **kwargs or {})

    seen, x = [], torch.ones(3, dtype=torch.complex64)
    with trap(), Names():
        x.exp()
    assert seen == ["exp.default"]


def test_a_check_inside_a_trap_is_not_trapped():
    with trap():
        report = torchvet.check(Entropy(), torch.rand(4))
    assert [finding.verdict for finding in report.findings] == ["confirmed"]


def test_an_infinity_from_python_numbers_feeds_a_birth():
    with pytest.raises(NumericError, match="`tensor` was told to write inf"), trap():
        torch.tensor([math.inf]) * 0
    with pytest.raises(NumericError, match="`softmax` gave NaN"), trap(inf=True):
        scores = torch.ones(2, 2)
        torch.where(scores > 1, scores, torch.tensor(-math.inf)).softmax(1)


def test_a_nan_that_passes_through_a_rounding_or_a_nested_tensor_is_no_birth():
    x = torch.ones(LARGE)
    x[-1] = math.nan
    nested = torch.nested.nested_tensor([x[-2:], x[:3]])
    with trap():
        x.div_(3, rounding_mode="floor")
        assert nested.to_padded_tensor(0).isnan().sum() == 1


@immediate
def test_higher_order_operators_run():
    from torch.nn.attention.flex_attention import flex_attention

    x = torch.ones(1, 1, 16, 16)
    with trap():
        assert torch.allclose(flex_attention(x, x, x), x)
        assert torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)).equal(x.sin())
    with pytest.raises(NumericError, match="`sqrt` gave NaN"), trap():
        torch.cond(x.sum() > 0, lambda x: (-x).sqrt(), torch.cos, (x,))

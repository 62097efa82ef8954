"""Holds one table entry against PyTorch: its samples, in every float dtype, at edge values."""

import math
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np
import torch
from analyser import MINUS_INF, NAN, PLUS_INF, Range, broken_row, elements, type_text
from calls import tensors_in
from edges import (
    FLOATS,
    NON_FINITE,
    WIDE,
    at_the_edge,
    draw,
    huge,
    largest_values,
    refill,
    refill_integers,
)

REFUSALS = (RuntimeError, IndexError, ValueError, TypeError, ZeroDivisionError)
# The numbers that a model may well compute, unlike a dimension or a kernel size.
NUMBERS = ("other", "exponent", "min", "max", "value", "self", "a", "b")
# PyTorch itself hangs or crashes on these if they get a NaN or the dtype's largest.
FRAGILE = ("binomial", "grid_sampler")
# These lose their precision on an operand that is huge, and not only their finiteness.
NORMALISATIONS = ("batch_norm", "instance_norm", "group_norm", "layer_norm")
# These divide by a pivot or a spread, and guard against 0 but not against a denormal one.
DIVIDING = ("det", "std")
BEYOND_FLOAT16 = (1e-12, 1e-8, 7e4, -7e4, 1e9, -1e9)
PILES_UP = "overflow by piling up"
HALF_GRADIENT = "float16 gradient that is finite in float32"
UNINITIALISED = "uninitialised memory"


@dataclass
class Tally:
    checked: int = 0
    backward: int = 0
    exempt: Counter = field(default_factory=Counter)
    violations: list = field(default_factory=list)

    def add(self, other):
        self.checked += other.checked
        self.backward += other.backward
        self.exempt += other.exempt
        self.violations += other.violations


def in_dtype(call, dtype):
    call = call.map(lambda x: x.to(dtype) if x.dtype == torch.float32 else x)
    return call.with_arguments(
        **{n: dtype for n, v in call.arguments.items() if v is torch.float32}
    )


def is_any_of(call, words):
    return any(word in call.op.split(".")[1] for word in words)


def is_float(value):
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def runs(call):
    try:
        call.run()
    except REFUSALS:
        return False
    return True


def gradients_of(call):
    """Each float tensor's gradient, under incoming gradients in [0.5, 1]. None without backward."""
    call = call.map(lambda x: x.clone().requires_grad_(x.is_floating_point()))
    for statistic in ("running_mean", "running_var", "noise"):
        for tensor in tensors_in(call.arguments.get(statistic)):
            tensor.requires_grad_(False)
    leaves = [x for x in call.tensors() if x.requires_grad]
    try:
        results = [y for y in call.run() if is_float(y) and y.requires_grad]
        incoming = [0.5 + torch.rand(y.shape).to(y.dtype) / 2 for y in results]
        found = dict(
            zip(
                map(id, leaves),
                torch.autograd.grad(results, leaves, incoming, allow_unused=True),
                strict=True,
            )
        )
    except REFUSALS:
        return None
    return [found.get(id(x)) for x in call.tensors()]


class Trial:
    """One call, run by PyTorch and by the analysis."""

    def __init__(self, analyser, call, range_of, type_of):
        self.analyser, self.call, self.range_of, self.type_of = analyser, call, range_of, type_of
        self.elementwise = analyser.elementwise[analyser.name_of(call.op)]
        self.given = elements(list(call.arguments.values()))
        sizes = np.abs(self.given[np.isfinite(self.given) & (self.given != 0)])
        self.smallest, self.largest = sizes.min(initial=1), sizes.max(initial=0)
        self.tally = Tally(checked=1)

    def analyse(self, results):
        self.text = self.call.text(results, self.range_of, self.type_of)
        arguments = self.call.arguments.values()
        bits = sum(any(map(is_float, tensors_in(v))) << i for i, v in enumerate(arguments))
        self.outcome = self.analyser.ask("call", graph=self.text, gradients=bits)

    def fail(self, problem):
        self.tally.violations.append(f"{self.call.op}: {problem}\n{self.text}")

    def factors(self):
        """How many of its operands' elements the operator may multiply."""
        arguments = self.call.arguments
        if is_any_of(self.call, ("prod", "det")) or arguments.get("reduce") in ("prod", "multiply"):
            return max(4, self.given.size)
        orders = [arguments.get(name) for name in ("p", "ord")]
        return max([4, *(abs(p) for p in orders if type(p) in (int, float) and abs(p) < math.inf)])

    def has_huge_operand(self, dtype):
        return dtype in WIDE and self.largest >= huge(dtype, self.factors())

    def has_tiny_operand(self, dtype):
        return dtype in WIDE and self.smallest <= 1 / huge(dtype)

    def piles_up(self, result, stated, wrong):
        """Whether these wrong results come from an overflow that the analysis assumes away."""
        dtypes = [x.dtype for x in (result, *self.call.tensors()) if is_float(x)]
        if stated.magnitude() == 2.0**63 and not is_float(result):
            return self.elementwise or self.largest >= 2.0**63
        if np.isfinite(wrong).any() and not is_any_of(self.call, NORMALISATIONS):
            return False
        if self.elementwise:
            return at_the_edge(
                getattr(result, "dtype", torch.float64), stated.magnitude(), self.largest
            )
        divides = is_any_of(self.call, DIVIDING) and any(map(self.has_tiny_operand, dtypes))
        return divides or any(map(self.has_huge_operand, dtypes))

    def check_raise(self, error):
        # An operand that is not finite has its own origin, which is reported if it matters.
        raises = any(not Range(*hazard["yields"]).flags for hazard in self.outcome["forward"])
        if raises or not np.isfinite(self.given).all():
            return
        if any(self.has_huge_operand(x.dtype) for x in self.call.tensors()):
            self.tally.exempt[PILES_UP] += 1
        else:
            self.fail(f"raises: {str(error)[:100]}")

    def check_result(self, index, result):
        abstract = self.outcome["results"][index]
        stated, y = Range(*abstract["range"]), elements(result)
        if "empty" in self.call.op or (self.call.op, index) == ("aten._ctc_loss.default", 1):
            self.tally.exempt[UNINITIALISED] += 1
            return
        wrong = y[~stated.holds(y)]
        # What no operand brought in needs a hazard, or no finding could name its origin.
        brought = Range.of(self.given).flags
        known = brought & NAN | (MINUS_INF | PLUS_INF if brought & (MINUS_INF | PLUS_INF) else 0)
        for hazard in self.outcome["forward"]:
            known |= int(hazard["yields"][4])
        unannounced = Range.of(y).flags & ~known & (NAN | MINUS_INF | PLUS_INF)
        if not wrong.size and not unannounced:
            if problem := broken_row(abstract["rows"], y):
                self.fail(problem)
        elif self.piles_up(result, stated, wrong):
            self.tally.exempt[PILES_UP] += 1
        elif wrong.size:
            self.fail(f"result {index} has {Range.of(wrong)}, outside {stated}")
        else:
            self.fail(f"result {index} has {Range(flags=unannounced)} without a hazard")

    def gradient_exemption(self, index, tensor, broken):
        if any(self.has_huge_operand(x.dtype) for x in self.call.tensors()):
            return PILES_UP
        # Poles are modelled, but not the sums and the large factors around them.
        alone = all(x.shape == tensor.shape for x in self.call.tensors()) and self.largest <= 1
        if self.elementwise and alone:
            return None
        if tensor.dtype != torch.float16:
            divides = self.elementwise or is_any_of(self.call, DIVIDING)
            return PILES_UP if divides and self.has_tiny_operand(tensor.dtype) else None
        wide = self.call.map(lambda x: x.float() if x.dtype == torch.float16 else x)
        return (
            HALF_GRADIENT
            if np.isfinite(elements(gradients_of(wide)[index])[broken]).all()
            else None
        )

    def check_gradients(self):
        gradients = gradients_of(self.call) or []
        self.tally.backward += any(gradient is not None for gradient in gradients)
        for index, (tensor, gradient) in enumerate(
            zip(self.call.tensors(), gradients, strict=False)
        ):
            if gradient is None or gradient.layout != torch.strided:
                continue
            x, broken = elements(tensor), ~np.isfinite(elements(gradient))
            if not broken.any():
                continue
            places = [
                i
                for i, value in enumerate(self.call.arguments.values())
                if any(one is tensor for one in tensors_in(value))
            ]
            for hazard in self.outcome["backward"]:
                if hazard["operand"] in places:
                    broken = broken & ~Range(*hazard["region"]).holds(x)
            if not broken.any():
                continue
            if reason := self.gradient_exemption(index, tensor, broken):
                self.tally.exempt[reason] += 1
            else:
                self.fail(f"gradient {places[0]} is not finite at {Range.of(x[broken])}")
                return


def exact_range(x):
    return Range.of(elements(x))


def without_shape(value):
    """The type as TorchScript without an example gives it."""
    return type_text(value).partition("[")[0]


def vary(call, elementwise, rng):
    """A valid call in some dtype, that call at edge values, and ranges that hold its tensors."""
    dtype = rng.choice((torch.float32, *FLOATS))
    extremes = rng.choice(((), (), (), largest_values(dtype), NON_FINITE))
    if is_any_of(call, FRAGILE):
        extremes = ()
    base = in_dtype(call, dtype)
    if elementwise and rng.random() < 0.15:
        base = base.map(lambda x: x.to(rng.choice(FLOATS)) if x.is_floating_point() else x)
    for name, value in base.arguments.items():
        if elementwise and name in NUMBERS and type(value) is float and rng.random() < 0.5:
            base = base.with_arguments(**{name: float(draw(dtype, BEYOND_FLOAT16, rng))})

    def refilled(x):
        if x is base.arguments.get("random_samples"):  # Noise that PyTorch's own wrapper draws.
            return x
        if x.is_floating_point():
            return refill(x, extremes, rng)
        return refill_integers(x, rng) if elementwise and not x.is_complex() else x

    def range_of(x):
        values = elements(x)
        if x.is_floating_point() and rng.random() < 0.3:
            more = torch.tensor(draw(dtype, (), rng), dtype=torch.float64).to(x.dtype)
            values = np.append(values, elements(more.nan_to_num()))
        return Range.of(values)

    # Unknown sizes are taken to be large enough, so only calls without small ones lose theirs.
    vague = rng.random() < 0.15 and all(x.numel() > 1 for x in base.tensors())
    return base, base.map(refilled), range_of, without_shape if vague else type_text


def try_call(analyser, base, call, range_of=exact_range, type_of=type_text):
    """Checks `call`, which differs from `base` in its data alone."""
    trial = Trial(analyser, call, range_of, type_of)
    try:
        results = call.run()
    except REFUSALS as error:
        if not runs(base):  # PyTorch has no kernel for this dtype, or refuses a setting.
            return Tally()
        trial.analyse(base.run())
        trial.check_raise(error)
        return trial.tally
    trial.analyse(results)
    for index, result in enumerate(results):
        trial.check_result(index, result)
    if not trial.tally.violations:
        trial.check_gradients()
    return trial.tally


def try_operator(analyser, name, calls, variations, seed, most_samples=math.inf):
    """Checks the samples as they are, and then so many variations of them."""
    rng = random.Random(f"{name} {seed}")
    torch.manual_seed(rng.getrandbits(32))
    tally = Tally()
    if not calls:
        return tally
    for call in rng.sample(calls, min(len(calls), most_samples)):
        tally.add(try_call(analyser, call, call))
    # Each overload gets its share, however few samples it has, and floats get most.
    groups = defaultdict(list)
    for call in calls:
        groups[call.op, any(map(is_float, call.tensors()))].append(call)
    weights = [5 if has_floats else 1 for _, has_floats in groups]
    with np.errstate(all="ignore"):
        for group in rng.choices(list(groups.values()), weights, k=variations):
            tally.add(try_call(analyser, *vary(rng.choice(group), analyser.elementwise[name], rng)))
    return tally

"""Tries each elementwise operator of one tensor on every float16 and bfloat16 value."""

import numpy as np
import torch
from analyser import Range, elements
from edges import at_the_edge, huge
from operator_trials import HALF_GRADIENT, PILES_UP, REFUSALS, Tally, is_float

HALVES = (torch.float16, torch.bfloat16)
# Single values test the formulas, and runs of neighbours that the corners of a range bound them.
RUN_LENGTHS = (1, 37, 2500)
MOST_SETTINGS = 4


def every_value(dtype):
    """In order, with the NaNs last."""
    return torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype).sort().values


def unary_calls(calls):
    """A few calls with one tensor, which comes first, and that differ in their other arguments."""
    found = {}
    for call in calls:
        first, *settings = call.arguments.values()
        if is_float(first) and len(call.tensors()) == 1 and not any(s is first for s in settings):
            found.setdefault((call.op, repr(settings)), call)
    return list(found.values())[:MOST_SETTINGS]


def run_both_ways(call, x):
    """The result, and where the gradient is not finite. None if PyTorch has no such kernel."""
    x = x.clone().requires_grad_()
    try:
        (y,) = call.map(lambda _: x).run()
    except REFUSALS:
        return None
    try:
        (gradient,) = torch.autograd.grad(y, x, torch.ones_like(y))
    except REFUSALS:
        return y, np.zeros(len(x), dtype=bool)
    return y, ~np.isfinite(elements(gradient))


def try_every_value(analyser, call, dtype, run_lengths=RUN_LENGTHS):
    values = every_value(dtype)
    ran = run_both_ways(call, values)
    if ran is None or ran[0].shape != values.shape:
        return Tally()
    result, broken = ran
    x, y = elements(values), elements(result)
    text = call.map(lambda _: values).text([result], lambda _: "nothing")
    numbers = np.count_nonzero(x == x)
    if dtype == torch.float16:
        reason, too_large = HALF_GRADIENT, (abs(x) > 1) & ~run_both_ways(call, values.float())[1]
    else:
        reason, too_large = PILES_UP, np.isfinite(x) & (abs(x) >= huge(dtype))
    tally = Tally(checked=len(x))
    for length in run_lengths:
        starts = np.arange(0, numbers, length)
        ends = np.minimum(starts + length, numbers) - 1
        answers = analyser.each(text, 1, np.append(x[starts], np.nan), np.append(x[ends], np.nan))
        run_of = np.where(x == x, np.arange(len(x)) // length, len(starts))
        stated, yields, poles = (Range(*answer) for answer in answers[:, :, run_of])
        piled = ~np.isfinite(y) & np.isfinite(x) & at_the_edge(dtype, stated.magnitude(), abs(x))
        unforeseen = np.isfinite(x) & ~np.isfinite(y) & ~yields.holds(y)
        missed = broken & ~poles.holds(x)
        if length == 1:
            tally.exempt[PILES_UP] += int((piled & unforeseen).sum())
            tally.exempt[reason] += int((missed & too_large).sum())
        problems = {
            "leaves its range": ~stated.holds(y) & ~piled,
            "is not finite without a hazard": unforeseen & ~piled,
            "has a gradient that is not finite": missed & ~too_large,
        }
        for problem, where in problems.items():
            if where.any():
                first = where.argmax()
                tally.violations.append(
                    f"{call.op}: {problem} at {Range.of(x[where])} in runs of {length}; "
                    f"{x[first]} gives {y[first]}, of {Range(*(f[first] for f in stated))}\n{text}"
                )
        if tally.violations:
            break
    return tally


def try_unary(analyser, name, calls, run_lengths=RUN_LENGTHS):
    tally = Tally()
    for call in unary_calls(calls) if analyser.elementwise[name] else []:
        for dtype in HALVES:
            tally.add(try_every_value(analyser, call, dtype, run_lengths))
    return tally

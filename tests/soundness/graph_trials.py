"""Builds random programs that the analysis proves safe, and then tries to break them."""

import random

import numpy as np
import torch
from analyser import Range, broken_row, elements
from edges import edge_values, huge
from motifs import COLUMNS, ROWS, Motifs
from operator_trials import PILES_UP, Tally
from programs import Program, map_values

SPANS = ((0, 1), (-1, 1), (-10, 10), (0, 100), (-100, 100), (0.5, 2), (-3, 0), (0.001, 1))
SHAPES = ((ROWS, COLUMNS), (ROWS, COLUMNS), (ROWS, 1), (1, COLUMNS))
LARGE_GRADIENT = "gradient that is finite in float64"
MASKED = "infinity that the program wrote as a mask"
RUNS = 8


def grow(analyser, rng):
    """Adds motifs one by one, and takes back most of those that the analysis finds a fault in."""
    program = Program()
    dtype = rng.choice((torch.float32, torch.float32, torch.float16, torch.bfloat16))
    values = [
        program.source(
            rng.choice(SHAPES), dtype, *rng.choice(SPANS), trains=i > 0 and rng.random() < 0.7
        )
        for i in range(3)
    ]
    motifs = Motifs(
        program, rng, values, program.source(rng.choice(SHAPES), torch.bool, 0, 1, False)
    )
    for _ in range(rng.randrange(3, 10)):
        length = len(program.steps)
        try:
            program.outputs = [motifs.any(rng.choice((values[-1], values[-1], rng.choice(values))))]
            kept = not analyser.ask("graph", graph=program.text())["faults"] or rng.random() < 0.1
        except torch.linalg.LinAlgError:  # On the examples, which give the types.
            kept = False
        if not kept:
            del program.steps[length:]
        else:
            values += program.outputs
    program.outputs = [values[-1]]
    return program


def draw_data(source, rng):
    """Range ends, zeros, equal elements and edge values, as often as ordinary ones."""
    example = source.value.example
    inside = [source.low, source.high] * 8
    if example.is_floating_point():
        inside += [x for x in edge_values(example.dtype) if source.low <= x <= source.high]
    few = torch.tensor(rng.choices(inside, k=rng.choice((1, 1, 2, 4))), dtype=torch.float64)
    x = few[torch.randint(len(few), example.shape)]
    if example.is_floating_point() and rng.random() < 0.4:
        ordinary = torch.empty_like(x).uniform_(source.low, source.high)
        x = torch.where(torch.rand(x.shape) < 0.7, ordinary, x)
    return x.to(example.dtype)


def all_finite(tensors):
    return all(x.isfinite().all() for x in tensors)


def piles_up(program, index, made, stated):
    """Whether the step overflowed where its range says "unbounded", or from a huge operand."""
    dtype = made[index].dtype
    if dtype == torch.float16:
        return False
    operands = []
    map_values(operands.append, list(program.steps[index][1].arguments.values()))
    earlier = [y for (value, _), y in zip(program.steps, made, strict=True) if value in operands]
    return stated.magnitude() >= torch.finfo(dtype).max or any(
        (y.double().nan_to_num(0, 0, 0).abs() >= huge(dtype)).any() for y in earlier
    )


def judge(program, verdict, data):
    """What one run contradicts, and the exemption that covers that."""
    try:
        made, outputs, gradients = program.run(data)
    except torch.linalg.LinAlgError as error:
        return None if verdict["faults"] else f"proved safe, but raises: {error}", None
    for index, (abstract, result) in enumerate(zip(verdict["results"], made, strict=True)):
        stated, y = Range(*abstract["range"]), elements(result)
        wrong = y[~stated.holds(y)]
        if wrong.size:
            piled = not np.isfinite(wrong).any() and piles_up(program, index, made, stated)
            return f"%{index} has {Range.of(wrong)}, outside {stated}", PILES_UP if piled else None
        if problem := broken_row(abstract["rows"], y):
            return f"%{index}: {problem}", None
    if verdict["faults"]:
        return None, None
    if not all_finite(outputs):
        last = [value for value, _ in program.steps].index(program.outputs[0])
        masked = verdict["results"][last]["deliberate_inf"] and not outputs[0].isnan().any()
        return "proved safe, but an output is not finite", MASKED if masked else None
    if not all_finite(gradients):
        large = all_finite(program.run(data, follow=made)[2])
        return "proved safe, but a gradient is not finite", LARGE_GRADIENT if large else None
    return None, None


def try_graph(analyser, seed):
    """The tally of its runs, and whether the analysis proved the program safe."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    program = grow(analyser, rng)
    verdict = analyser.ask("graph", graph=program.text())
    tally = Tally()
    while tally.checked < RUNS and not tally.violations:
        data = [draw_data(source, rng) for source in program.sources]
        problem, exemption = judge(program, verdict, data)
        tally.checked += 1
        if exemption:
            tally.exempt[exemption] += 1
        elif problem:
            given = [x.tolist() for x in data]
            tally.violations.append(f"graph {seed}: {problem}\n{program.text()}\non {given}")
    return tally, not verdict["faults"]

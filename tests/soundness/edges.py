"""Fills tensors with the values at which operators go wrong."""

import functools
import math

import numpy as np
import torch

FLOATS = (torch.float32, torch.float16, torch.bfloat16, torch.float64)
WIDE = (torch.float32, torch.bfloat16, torch.float64)
NON_FINITE = (math.inf, -math.inf, math.nan)


def huge(dtype, factors=4):
    """From here on, a product of so many factors overflows."""
    return torch.finfo(dtype).max ** (1 / factors)


def at_the_edge(dtype, stated, operand):
    """Whether a result's bound says "unbounded", or a constant factor overflows its operand."""
    if dtype not in WIDE:
        return False
    return (stated >= torch.finfo(dtype).max) | (operand >= torch.finfo(dtype).max / 1024)


@functools.cache
def edge_values(dtype):
    """Zeros, denormals, the ends of domains and their neighbours, and where `exp` overflows."""
    info = torch.finfo(dtype)
    sizes = [info.tiny * info.eps, info.tiny, info.tiny**0.5 / 8, info.tiny**0.3, info.eps / 4]
    sizes += [1e-3, 0.1, 0.5, 1 - info.eps / 2, 1 + info.eps, math.pi / 2, 2, 3, 10, 30, 100]
    sizes += [math.log(info.max) - 0.5, math.log(info.max) + 0.5, 1e3, 1e4]
    return [0.0, 0.0, 0.0, 0.0, -0.0, 1.0, 1.0, 1.0, -1.0, *sizes, *(-size for size in sizes)]


@functools.cache
def largest_values(dtype):
    largest = torch.finfo(dtype).max
    return [sign * size for sign in (1, -1) for size in (largest, largest / 3, 2 * largest**0.5)]


def draw(dtype, extremes, rng):
    """An edge value, or half of the time one of `extremes`."""
    return rng.choice(extremes if extremes and rng.random() < 0.5 else edge_values(dtype))


def refill(tensor, extremes, rng):
    """A float tensor like this one, with some, all or none of its elements at edges."""
    dtype, x = tensor.dtype, tensor.double().numpy()
    generator = np.random.default_rng(rng.getrandbits(32))
    few = [draw(dtype, extremes, rng) for _ in range(rng.choice((1, 1, 2, 3)))]
    edges = generator.choice(few, x.shape)
    match rng.randrange(8):
        case 0 | 1:
            return tensor
        case 2 | 3 | 4:
            x = edges
        case 5:
            x = np.where(generator.random(x.shape) < 0.3, edges, x)
        case 6:
            x = generator.random(x.shape) * few[0]
        case 7:
            x = generator.uniform(-1, 1, x.shape) * few[0]
    return torch.from_numpy(np.asarray(x)).to(dtype)


def refill_integers(tensor, rng):
    if tensor.dtype == torch.bool:
        return rng.choice((tensor, torch.zeros_like(tensor), torch.ones_like(tensor)))
    few = torch.tensor(rng.sample((0, 1, -1, 2, -2, 3, 7, -8, 100), rng.choice((1, 2, 3))))
    return few[torch.randint(len(few), tensor.shape)].to(tensor.dtype)

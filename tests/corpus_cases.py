"""The corpus's cases whose fault the installed torch still has."""

import torch
from case import find
from harness import ROOT
from truth import step

FOLDER = ROOT / "tests" / "corpus" / "cases"


def triggered(case, twin, seed):
    model = case.model(twin)
    torch.manual_seed(seed)
    with torch.no_grad():
        return model, tuple(case.source.trigger(model))


def failing_seed(case):
    """A trigger that needs exactly equal values depends on how the processor rounds."""
    return next((seed for seed in range(4, 24) if step(*triggered(case, "Faulty", seed))), None)


def still_fails(case):
    """From 2.14 on, clamp gives no gradient at its bound, which heals some cases."""
    return torch.__version__ < "2.14" or case.fault != "backward" or failing_seed(case) is not None


def cases():
    return list(filter(still_fails, find([FOLDER])))

"""The corpus's cases whose fault the installed torch still has."""

import torch
from case import find
from harness import ROOT
from truth import step

FOLDER = ROOT / "tests" / "corpus" / "cases"


def still_fails(case):
    """From 2.14 on, clamp gives no gradient at its bound, which heals some cases."""
    if torch.__version__ < "2.14" or case.fault != "backward":
        return True
    model = case.model("Faulty")
    torch.manual_seed(4)
    with torch.no_grad():
        inputs = tuple(case.source.trigger(model))
    return step(model, inputs) is not None


def cases():
    return list(filter(still_fails, find([FOLDER])))

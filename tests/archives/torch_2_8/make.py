"""Writes the archives beside it. Run it there with torch 2.8, which has its own layout."""

import torch
from torch import nn


class Untrained(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.back = nn.Linear(4, 4), nn.Linear(4, 4)
        self.unused = nn.Linear(4, 5, bias=False)
        self.back.weight = self.fc.weight
        self.fc.bias.initialised = True  # As transformers marks its parameters.
        self.register_buffer("shift", torch.ones(4), persistent=False)

    def forward(self, x):
        return self.back(self.fc(x) + self.shift).softmax(1).log()


for device in ("cpu", "meta"):
    torch.manual_seed(0)
    with torch.device(device):
        model, example = Untrained(), (torch.randn(3, 4),)
    program = torch.export.export(model, example)
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # It holds the paths of the machine.
    torch.export.save(program, f"{device}.pt2")

"""A classifier with one fault of each family. `python four_faults.py OUT` saves it scripted."""

import sys
import warnings

import torch
from torch import nn


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mean = torch.tensor([124.0, 116.0, 104.0]).view(3, 1, 1)
        self.features = nn.Conv2d(3, 8, 4, stride=4)
        self.gate = nn.Parameter(torch.zeros(8, 1, 1))
        self.head = nn.Linear(128, 10)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        maps: torch.Tensor = self.features(image - self.mean)
        maps = maps * (maps > self.gate)
        energy = maps.square().sum(1).sqrt()
        p = torch.softmax(self.head(maps.flatten(1)), dim=1)
        return -torch.log(p).mean() + energy.mean()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    torch.jit.save(torch.jit.script(Classifier()), sys.argv[1])

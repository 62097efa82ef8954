"""Shared by the end-to-end tests, which call the built command on archives that PyTorch writes."""

import pytest
import torch


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)

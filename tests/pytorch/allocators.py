"""The allocators that the suite runs on."""

import pytest
import torch

import ullage
from facts import needs

# "pytorch" runs without ullage, as the control.
NAMES = ("pytorch", "native", "expandable", "ullage")

# For what PyTorch's expandable segments do not do, and docs/pytorch.md lists.
but_expandable = pytest.mark.parametrize("allocator", ["pytorch", "native", "ullage"])


def choose(name):
    """Call it before CUDA starts."""
    if name != "pytorch":
        # Otherwise a fall back to PyTorch's allocator would pass every test.
        assert ullage.install(allocator=name) == name
    assert torch.cuda.get_allocator_backend() == ("ullage" if name == "ullage" else "native")


def expandable_needs(fact):
    """Marks a test of what PyTorch's expandable segments do only from some release on."""
    marks = {"expandable": needs(fact)}
    rows = [pytest.param(name, marks=marks.get(name, ())) for name in NAMES]
    return pytest.mark.parametrize("allocator", rows)

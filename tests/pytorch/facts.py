"""The table of what differs between PyTorch's releases, without starting the integration."""

import importlib.util
from pathlib import Path

import pytest
import torch

import ullage

_PATH = Path(ullage.library_path()).parent / "ullage" / "_ullage_pytorch" / "releases.py"
_SPEC = importlib.util.spec_from_file_location("releases", _PATH)
releases = importlib.util.module_from_spec(_SPEC)
_SPEC.loader.exec_module(releases)
Fact, has = releases.Fact, releases.has


def needs(fact):
    """Marks a test that skips on earlier releases."""
    return pytest.mark.skipif(not has(fact), reason=f"from PyTorch {fact.since}: {fact.meaning}")


in_both_modules = pytest.mark.parametrize(
    "module",
    [
        pytest.param(torch.cuda, id="cuda"),
        pytest.param(torch.accelerator, id="accelerator", marks=needs(Fact.DEVICE_ALLOCATOR)),
    ],
)

"""Fixtures. `./dev test` sets the variables that they read."""

import os
from pathlib import Path

import pytest

from harness import Runner


def required_path(variable):
    if variable not in os.environ:
        pytest.exit(f"{variable} is not set; run these tests with ./dev test", returncode=2)
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def build():
    return required_path("ULLAGE_BUILD")


@pytest.fixture(scope="session")
def torch_python():
    return required_path("ULLAGE_TORCH_PYTHON")


@pytest.fixture
def ullage(build, torch_python, tmp_path):
    return Runner(build / "bin" / "ullage", torch_python, tmp_path)

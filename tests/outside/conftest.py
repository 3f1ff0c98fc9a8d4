"""Fixtures for other people's programs. `./dev test-outside` sets the variables that they read."""

import os
from pathlib import Path

import pytest

from harness import Runner


def pytest_addoption(parser):
    parser.addoption("--whole", action="store_true", help="run the long samples of outside suites")


@pytest.fixture
def ullage(tmp_path):
    program = Path(os.environ["ULLAGE_BUILD"], "bin", "ullage")
    return Runner(program, Path(os.environ["ULLAGE_OUTSIDE_PYTHON"]), tmp_path, timeout=7200)


@pytest.fixture
def programs():
    """A conda environment, with llama.cpp, Open MPI, glibc 2.17 and three allocators."""
    return Path(os.environ["ULLAGE_OUTSIDE_PROGRAMS"])

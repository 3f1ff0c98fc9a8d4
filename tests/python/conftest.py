"""Fixtures. `./dev test` sets the variables that they read."""

import os
from pathlib import Path

import pytest

from harness import Runner, skip_unless_linux

# Tests run side by side, and OpenMP threads that spin while they wait would starve each other.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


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


@pytest.fixture(scope="session")
def doubles(build):
    """Makes the environment that puts the drivers' doubles in their place, with these settings."""
    skip_unless_linux("the drivers' doubles")

    def environment(cuda="", hip="", metal="", opencl="", rocm=7):
        names = ("cuda", "nvml", f"hip{rocm}", "metal", "opencl")
        return {
            "LD_LIBRARY_PATH": ":".join(str(build / "doubles" / name) for name in names),
            "ULLAGE_CUDA_DOUBLE": cuda,
            "ULLAGE_HIP_DOUBLE": hip,
            "ULLAGE_METAL_DOUBLE": metal,
            "ULLAGE_OPENCL_DOUBLE": opencl,
        }

    return environment


@pytest.fixture
def ullage(build, torch_python, tmp_path):
    return Runner(build / "bin" / "ullage", torch_python, tmp_path)

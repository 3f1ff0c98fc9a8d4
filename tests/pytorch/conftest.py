"""Runs each test in a fork of a process that has imported PyTorch and has not started CUDA.

`./dev test-cuda` runs these on the doubles, and `./dev gpu-check` on a GPU. Fixtures are made
before the fork, so they must not start CUDA.
"""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import allocators
from double import Double
from forking import run_in_fork
from probe import Probe
from script_runner import ScriptRunner


def pytest_configure(config):
    if torch.version.cuda is None:
        raise pytest.UsageError("this PyTorch is not for CUDA; run these with ./dev test-cuda")
    os.environ["XDG_CACHE_HOME"] = str(config.cache.mkdir("shims"))
    config.addinivalue_line("markers", "double(settings): runs only on the double, set up so")
    if Double.find():
        # Each fork would otherwise do this as it starts CUDA, which takes longer than most tests.
        importlib.import_module("_ullage_simulator.operators").install()


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    assert not torch.cuda.is_initialized(), "something started CUDA outside a fork"
    arguments = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
    marker = pyfuncitem.get_closest_marker("double")
    double = _double_or_skip() if marker else None

    def test():
        if double:
            double.configure(*marker.args)
        if "allocator" in pyfuncitem.funcargs:
            allocators.choose(pyfuncitem.funcargs["allocator"])
        pyfuncitem.obj(**arguments)

    run_in_fork(test)
    return True


def _double_or_skip():
    return Double.find() or pytest.skip("it needs the driver's double")


@pytest.fixture(params=allocators.NAMES)
def allocator(request):
    """Runs the test once with each allocator, which is in place when it begins."""
    return request.param


@pytest.fixture(scope="session")
def is_double():
    return Double.find() is not None


@pytest.fixture(scope="session")
def double():
    """Steers and inspects the driver's double. On a GPU, the test skips."""
    return _double_or_skip()


@pytest.fixture(scope="session")
def probe(pytestconfig):
    return Probe(pytestconfig.cache.mkdir("probe"))


@pytest.fixture(scope="session")
def built_shim():
    """The shim's path in the cache, where it has passed its self-test."""
    source = """
import ullage
assert ullage.install(allocator="ullage") == "ullage"
print(next(line.split(maxsplit=5)[5] for line in open("/proc/self/maps") if "shim.so" in line))
"""
    return Path(subprocess.check_output([sys.executable, "-c", source], text=True).strip())


@pytest.fixture
def run_script(tmp_path):
    return ScriptRunner(tmp_path)

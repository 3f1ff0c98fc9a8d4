"""The checks of `./dev gpu-check`, which are for a GPU that nothing else is using."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
# One hang must not use up a whole part's time.
SECONDS_FOR_A_CASE = 200


def pytest_configure():
    # Memory that is never touched costs the simulated GPU nothing.
    os.environ.setdefault("ULLAGE_CUDA_DOUBLE", "total_bytes=80GiB")


class Launcher:
    def __init__(self, folder):
        self.program = Path(os.environ["ULLAGE_BUILD"], "bin", "ullage")
        self.summary = folder / "summary.json"

    def output_of(self, *command, **variables):
        """The last line, as JSON."""
        paths = [str(HERE.parent / "pytorch"), os.environ.get("PYTHONPATH")]
        variables = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, paths)), **variables}
        output = subprocess.check_output(command, env=variables, timeout=SECONDS_FOR_A_CASE)
        return json.loads(output.splitlines()[-1])

    def __call__(self, allocator, case, *options, **arguments):
        """Runs a function of cases.py, alone if `allocator` is "pytorch", or under `ullage run`."""
        command = [sys.executable, HERE / "cases.py", case, json.dumps(arguments)]
        if allocator != "pytorch":
            options = ["--allocator", allocator, "--summary", self.summary, *options]
            command = [self.program, "run", *options, "--", *command]
        served, result = self.output_of(*command)
        assert served == ("native" if allocator == "pytorch" else allocator), "another one served"
        return result

    def gpu_summary(self):
        """What the last `ullage run` said of the GPU."""
        devices = json.loads(self.summary.read_text())["devices"]
        return next(device for device in devices if device["name"] == "cuda:0")


@pytest.fixture(scope="session")
def launch(tmp_path_factory):
    return Launcher(tmp_path_factory.mktemp("launch"))


@pytest.fixture(params=["pytorch", "ullage", "native", "expandable"])
def allocator(request):
    """PyTorch alone is the control."""
    return request.param


@pytest.fixture(scope="session")
def devices(launch):
    info = json.loads(subprocess.check_output([launch.program, "info", "--json"]))
    return {device["name"]: device for device in info["devices"]}


@pytest.fixture(scope="session")
def is_simulated(devices):
    return "Double" in devices["cuda:0"]["model"]


@pytest.fixture
def note(record_property):
    """Keeps figures for the results, and gives them back. Call it before any check can fail."""

    def keep(figures):
        for name, value in figures.items():
            record_property(name, value)
        return figures

    return keep

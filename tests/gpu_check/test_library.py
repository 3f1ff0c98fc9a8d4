"""The library with no PyTorch, on each kind of GPU that this machine has."""

import json
import re
import subprocess

import pytest
from steps import make_step

from bench import opencl


@pytest.fixture
def need(devices):
    return lambda name: devices.get(name) or pytest.skip(f"there is no {name}")


@pytest.fixture
def build(launch):
    return launch.program.parent.parent


def test_the_self_test_passes(launch):
    subprocess.run([launch.program, "selftest"], check=True)


@pytest.mark.parametrize(
    "subject", ["cuda_pages", "cuda_slabs", "hip_pages", "hip_slabs", "opencl"]
)
def test_conformance(build, need, note, subject):
    need(f"{subject.partition('_')[0]}:0")
    command = [
        build / "bin" / "conformance_tests",
        "--gtest_brief=1",
        f"--gtest_filter=*/{subject}",
    ]
    outcome = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    assert outcome.returncode == 0, outcome.stdout
    passed = int(re.search(r"PASSED  \] (\d+)", outcome.stdout)[1])
    note({"passed": passed})
    assert passed > 0


def test_the_thrust_example_sorts(build, need, request):
    need("cuda:0")
    program = build / "bin" / "thrust_sort"
    if not program.exists():
        pytest.skip("it was prepared where there is no nvcc")
    if request.getfixturevalue("is_simulated"):
        pytest.skip("the simulated GPU runs no compiled kernel")
    subprocess.run([program], check=True)


@pytest.mark.parametrize("device", ["cuda:0", "hip:0"])
def test_bandwidth(launch, need, note, device):
    need(device)
    output = subprocess.check_output([launch.program, "bandwidth", "--device", device, "--json"])
    (measured,) = json.loads(output)["devices"]
    assert any(copy["bytes_per_second"] for copy in note(measured)["copies"])


def test_cost_against_the_cuda_driver(build, need, note):
    need("cuda:0")
    step = make_step()
    lines = "".join(f"{slot} {size}\n" for slot, size in step).encode()
    costs = json.loads(subprocess.check_output([build / "bin" / "ullage_cuda_cost"], input=lines))
    for name, seconds in costs["seconds"].items():
        pair_seconds = seconds / (len(step) / 2)
        note({name: {"pair_seconds": pair_seconds, "peak_bytes": costs["peak_bytes"][name]}})
    assert {"ullage", "cudaMalloc", "cudaMallocAsync"} <= costs["seconds"].keys()


def test_cost_against_the_opencl_driver(build, need, capsys):
    need("opencl:0")
    with capsys.disabled():
        opencl.run(build)

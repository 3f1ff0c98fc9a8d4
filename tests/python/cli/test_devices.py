"""`info`, `bandwidth` and `selftest`, on PoCL, on the doubles and with no driver."""

import json
import os
import shutil
from pathlib import Path

import pytest

from harness import MIB, needs_linux, succeeded

GIB = 2**30
HOLDERS = ("live", "idle", "rest_of_process", "other_processes", "free")


def info(ullage, environment, *options):
    outcome = succeeded(ullage.call("info", "--json", *options, environment=environment))
    document = json.loads(outcome.stdout)
    assert document["schema"] == "ullage-info-v1"
    return [{entry["name"]: entry for entry in document[key]} for key in ("devices", "backends")]


def test_info_gives_figures_that_add_up(ullage, doubles):
    devices, backends = info(ullage, doubles(cuda="other_process_bytes=5GiB"))
    assert list(devices) == ["host", "cuda:0", "cuda:1", "metal:0", "hip:0", "hip:1", "opencl:0"]
    assert all(backend["available"] and backend["reason"] is None for backend in backends.values())
    for name in ("host", "cuda:0"):
        assert sum(devices[name][f"{h}_bytes"] for h in HOLDERS) == devices[name]["total_bytes"]
    gpu = devices["cuda:0"]
    assert (gpu["backend"], gpu["unified"], gpu["free_bytes"]) == ("cuda", False, 3 * GIB)
    assert devices["opencl:0"]["unified"]


def test_what_a_driver_cannot_tell_is_null_or_unknown(ullage, doubles):
    environment = doubles(opencl="discrete=1")
    devices, backends = info(ullage, environment, "--device", "opencl:0")
    assert (list(devices), list(backends)) == (["opencl:0"], ["opencl"])
    assert devices["opencl:0"]["free_bytes"] is None
    text = succeeded(ullage.call("info", "--device=opencl:0", environment=environment)).stdout
    assert text.splitlines()[1].split()[-3:] == ["unknown"] * 3


@pytest.mark.parametrize(
    ("backend", "setting"),
    [("cuda", "integrated=1"), ("hip", "gfx_target=110501"), ("metal", "unified=1")],
)
def test_an_integrated_gpu_has_the_hosts_free_memory(ullage, doubles, backend, setting):
    devices, _ = info(ullage, doubles(**{backend: f"{setting},total_bytes=4096GiB"}))
    gpu = devices[f"{backend}:0"]
    assert gpu["unified"]
    assert gpu["total_bytes"] == devices["host"]["total_bytes"]
    assert gpu["free_bytes"] == pytest.approx(devices["host"]["free_bytes"], rel=0.2)


def test_with_no_nvml_the_context_tells_what_is_free(ullage, doubles):
    devices, _ = info(ullage, doubles(cuda="nvml_init_error=9"))
    assert devices["cuda:0"]["free_bytes"] == 8 * GIB - 256 * MIB
    assert devices["cuda:0"]["other_processes_bytes"] is None


@pytest.mark.parametrize(
    ("backend", "setting", "reason"),
    [
        ("cuda", "driver_version=11080", "too old: it is for CUDA 11.8, and 12.0 is needed"),
        ("cuda", "init_error=100", "finds no device; CUDA_VISIBLE_DEVICES"),
        ("cuda", "init_error=34", "the toolkit's stub"),
        ("cuda", "init_error=803", "does not match the kernel's driver"),
        ("cuda", "init_error=999", "CUDA error 999"),
        ("cuda", "devices=0", "finds no device"),
        ("hip", "version=50120532", "too old: it is HIP 5.1, and 5.2 is needed"),
        ("hip", "devices=0", "finds no device"),
        ("hip", "init_error=35", "the kernel's driver is too old"),
        ("hip", "init_error=999", "HIP error 999"),
        ("metal", "devices=0", "finds no GPU"),
        ("metal", "old_system=1", "too old"),
        ("opencl", "version=1.1", "too old"),
    ],
)
def test_an_unusable_driver_gives_its_reason(ullage, doubles, backend, setting, reason):
    environment = doubles(**{backend: setting})
    devices, backends = info(ullage, environment)
    assert f"{backend}:0" not in devices
    assert not backends[backend]["available"]
    assert reason in backends[backend]["reason"]

    named = ullage.call("selftest", "--device", f"{backend}:0", environment=environment)
    assert named.status == 2
    assert reason in named.stderr


def test_back_ends_can_be_left_out(ullage, doubles):
    devices, backends = info(ullage, {**doubles(), "ULLAGE_BACKENDS": "metal, hip"})
    assert list(devices) == ["host", "metal:0", "hip:0", "hip:1"]
    assert "ULLAGE_BACKENDS" in backends["cuda"]["reason"]


def test_the_oldest_driver_that_is_allowed_works(ullage, doubles):
    environment = doubles(cuda="driver_version=12000")
    succeeded(ullage.call("selftest", "--device", "cuda:1", environment=environment))


@pytest.mark.parametrize("rocm", [5, 6])
def test_older_rocm_is_found_by_its_name_and_works(ullage, doubles, rocm):
    outcome = ullage.call("selftest", "--device", "hip:1", environment=doubles(rocm=rocm))
    assert f"(HIP {rocm}.2)" in succeeded(outcome).stdout


@needs_linux("its loader")
def test_libraries_that_are_no_drivers_give_reasons(ullage, build, tmp_path):
    (tmp_path / "libcuda.so.1").write_text("not a library")
    shutil.copy(next(build.glob("lib*/libullage.so")), tmp_path / "libOpenCL.so.1")
    shutil.copy(tmp_path / "libOpenCL.so.1", tmp_path / "libamdhip64.so.7")
    _, backends = info(ullage, {"LD_LIBRARY_PATH": str(tmp_path)})
    assert "not a HIP runtime" in backends["hip"]["reason"]
    assert "macOS" in backends["metal"]["reason"]
    assert "no NVIDIA driver was found" in backends["cuda"]["reason"]
    assert "lacks cl" in backends["opencl"]["reason"]

    _, backends = info(ullage, {"OCL_ICD_VENDORS": str(tmp_path)})
    assert "finds no vendor's driver" in backends["opencl"]["reason"]


@needs_linux("its loader")
def test_the_toolkits_own_stub_is_recognised(ullage, tmp_path):
    stub = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "lib64", "stubs", "libcuda.so")
    if not stub.exists():
        pytest.skip("there is no CUDA toolkit")
    (tmp_path / "libcuda.so.1").symlink_to(stub)
    _, backends = info(ullage, {"LD_LIBRARY_PATH": str(tmp_path)})
    assert "the toolkit's stub" in backends["cuda"]["reason"]


def test_selftest_passes_on_every_device_and_names_the_machine(ullage, doubles):
    text = succeeded(ullage.call("selftest", environment=doubles())).stdout
    assert text.startswith("ullage 0.")
    assert "(CUDA 13.0)" in text
    assert text.endswith("All 42 checks passed.\n")


@needs_linux("PoCL")
def test_two_opencl_devices_are_told_apart(ullage):
    environment = {"POCL_DEVICES": "pthread basic"}
    options = ("--json", "--device", "opencl:0", "--device", "opencl:1")
    report = json.loads(
        succeeded(ullage.call("selftest", *options, environment=environment)).stdout
    )
    assert report["passed"]
    assert len({device["model"] for device in report["devices"]}) == 2


def test_a_device_that_corrupts_copies_fails_both_commands(ullage, doubles):
    environment = doubles(cuda="corrupt_copies=1,devices=1")
    selftest = ullage.call("selftest", "--json", environment=environment)
    failed = [check for check in json.loads(selftest.stdout)["checks"] if not check["passed"]]
    assert selftest.status == 1
    assert {check["device"] for check in failed} == {"cuda:0"}
    assert "came back wrong" in failed[0]["detail"]

    bandwidth = ullage.call("bandwidth", "--size", "1MiB", environment=environment)
    assert bandwidth.status == 1
    assert "cuda:0: copying 1.0 MiB: byte" in bandwidth.stderr
    assert "cuda:0" not in bandwidth.stdout
    assert "opencl:0" in bandwidth.stdout


@needs_linux("PoCL")
def test_bandwidth_covers_each_direction_and_kind_of_memory(ullage):
    outcome = ullage.call("bandwidth", "--json", "--size", "1000", "--size", "9m")
    devices = {each["name"]: each for each in json.loads(succeeded(outcome).stdout)["devices"]}
    rates = {
        (copy["size_bytes"], copy["direction"], copy["host_memory"]): copy["bytes_per_second"]
        for copy in devices["opencl:0"]["copies"]
    }
    assert len(rates) == 10
    assert (9 * MIB, "device-to-host", "pinned") in rates
    assert all(rate > 0 for rate in rates.values())
    pinned = [copy for copy in devices["host"]["copies"] if copy["host_memory"] == "pinned"]
    assert [copy["bytes_per_second"] for copy in pinned] == [None] * 4


def test_bandwidth_stops_at_the_largest_size_that_the_device_allows(ullage, doubles):
    environment = doubles(opencl=f"largest_buffer_bytes={16 * MIB}")
    outcome = ullage.call("bandwidth", "--device", "opencl:0", environment=environment)
    assert succeeded(outcome).stdout.splitlines()[-1].split()[:2] == ["1.0", "MiB"]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["info", "cuda:0"], 2, "extra argument (cuda:0)"),
        (["info", "--device", "gpu\x1b[2J"], 2, r"no device 'gpu\x1b[2J'"),
        pytest.param(
            ["selftest", "--device", "opencl:9"],
            2,
            "that back end has 'opencl:0'",
            marks=needs_linux("PoCL"),
        ),
        (["bandwidth", "--size", "0"], 2, "--size"),
        (["bandwidth", "--device", "host", "--size", "900TiB"], 1, "as much free memory"),
    ],
)
def test_bad_requests_are_named(ullage, words, status, message):
    outcome = ullage.call(*words)
    assert (outcome.status, outcome.stdout) == (status, "")
    assert message in outcome.stderr

"""Memory figures and preflight checks."""

import copy
import json
import math
import pickle
from pathlib import Path

import pytest

import ullage
from drivers import GIB, GPUS, MIB, Cuda, allocate, hide_cuda, no_gpu, own_pool
from harness import needs_linux
from stand_ins import KINDS, fail, pytorch_with


def available_on_the_host():
    return ullage.get_gpu_memory_info(device="cpu")[3]


def test_b1_one_result_is_both_a_tuple_and_a_mapping():
    pytorch_with()
    info = ullage.get_gpu_memory_info()
    total, allocated, reserved, free = info
    assert (total, allocated, reserved, free) == (8 * GIB, GIB // 4, GIB, 2 * GIB) == info
    assert {type(figure) for figure in info} == {int}
    assert info[-1] == free and info[:2] == (total, allocated)
    assert info["total_mb"] == info.get("total_mb") == 8192
    assert info.get("nothing") is None and info.get("nothing", 7) == 7
    assert "free_mb" in info and "nothing" not in info
    assert dict(info) == dict(info.items()) == json.loads(json.dumps(info.to_dict()))
    with pytest.raises(KeyError):
        info["nothing"]
    for again in (copy.deepcopy(info), pickle.loads(pickle.dumps(info))):
        assert (again, again.to_dict(), again.device) == (info, info.to_dict(), "cuda:1")


def test_b1_the_default_is_the_threads_current_device():
    driver = Cuda()
    held = allocate("cuda:0", 4 * MIB)
    assert ullage.get_gpu_memory_info()[1] == held.size
    driver.use(1)
    assert ullage.get_gpu_memory_info().device == "cuda:1"
    assert ullage.get_gpu_memory_info()[1] == 0
    for name in (0, "cuda:0", "CUDA:0"):
        assert ullage.get_gpu_memory_info(device=name)[1] == held.size
    assert ullage.get_gpu_memory_info(device="cuda").device == "cuda:1"
    with pytest.raises(ullage.Error, match="no device 'cuda:2'"):
        ullage.get_gpu_memory_info(device=2)


def test_b2_the_keys_are_unrounded():
    gpus = pytorch_with()
    gpus.allocated, gpus.peak = GIB + 1, 3 * GIB + 3
    gpus.reserved = 2 * GIB + 2
    assert ullage.get_gpu_memory_info().to_dict() == {
        "available": True,
        "allocated_mb": 1024 + 1 / MIB,
        "reserved_mb": 2048 + 2 / MIB,
        "max_allocated_mb": 3072 + 3 / MIB,
        "total_mb": 8192,
        "free_mb": 1024 - 2 / MIB,
        "utilisation_pct": 12.5,
    }
    gpus.total = 3 * GIB
    assert ullage.get_gpu_memory_info()["utilisation_pct"] == 33.3
    gpus.total = 0
    assert ullage.get_gpu_memory_info()["utilisation_pct"] == 0.0


@pytest.mark.parametrize("driver", GPUS)
def test_b2_cached_buffers_count_as_neither_allocated_nor_peak(driver):
    allocator = ullage.GpuMemoryAllocator(driver().device)
    allocator.allocate([10 * MIB], "uint8")
    held = allocator.allocate([2 * MIB], "uint8")
    info = ullage.get_gpu_memory_info()
    assert (info["allocated_mb"], info["max_allocated_mb"]) == (held.size / MIB, 10)
    assert info["reserved_mb"] >= 12


def test_b3_memory_info_says_when_there_is_no_gpu():
    no_gpu()
    info = ullage.get_gpu_memory_info()
    assert tuple(info) == (None, None, None, None)
    assert info.to_dict() == {"available": False}


@needs_linux("PoCL")
def test_b3_a_driver_that_runs_on_the_cpu_is_a_gpu_only_once_it_is_in_use():
    hide_cuda()
    if ullage.get_gpu_memory_info()["available"]:
        pytest.skip("this machine has a real OpenCL GPU")
    held = allocate("opencl:0", MIB)
    assert ullage.get_gpu_memory_info()[1] == held.size


@pytest.mark.parametrize("kind", KINDS)
def test_b3_each_kind_of_gpu_is_a_gpu(kind):
    pytorch_with(kind)
    info = ullage.get_gpu_memory_info()
    assert info["available"] is True
    assert (info["allocated_mb"], info["reserved_mb"]) == (256, 1024)


def test_b4_total_and_free_are_the_drivers():
    Cuda("context_bytes=0,other_process_bytes=5GiB")
    held = allocate("cuda:0", GIB, zero=False)
    assert ullage.get_gpu_memory_info() == (8 * GIB, held.size, GIB, 2 * GIB)


def test_b4_pytorchs_memory_and_ullages_add_up():
    driver = Cuda()
    held = allocate("cuda:1", 4 * MIB)
    pytorch_with()
    assert ullage.get_gpu_memory_info()[1] == GIB // 4 + held.size
    assert driver.bytes_in_use(1) >= held.size


@pytest.mark.parametrize("properties", [{"gcnArchName": "gfx1151:xnack-"}, {"is_integrated": 1}])
def test_b5_unified_memory_is_detected_and_can_be_overridden(properties):
    gpus = pytorch_with()
    gpus.total, gpus.elsewhere = 2**50, 2**49
    drivers_figure = 2**49 - GIB
    assert ullage.get_gpu_memory_info()[3] == drivers_figure
    assert ullage.get_gpu_memory_info(True)[3] == pytest.approx(available_on_the_host(), rel=0.5)
    gpus.properties = properties
    assert ullage.get_gpu_memory_info()[3] == pytest.approx(available_on_the_host(), rel=0.5)
    assert ullage.get_gpu_memory_info(False)[3] == drivers_figure
    gpus.total = GIB + MIB
    assert ullage.get_gpu_memory_info()[3] == MIB
    gpus.total = GIB - MIB
    assert ullage.get_gpu_memory_info()[3] == 0


def test_b5_an_integrated_cuda_device_has_no_more_free_than_the_machine():
    Cuda("integrated=1,total_bytes=65536GiB")
    machine = int(Path("/proc/meminfo").read_text().split()[1]) * 1024
    assert 0 < ullage.get_gpu_memory_info()[3] <= machine < ullage.get_gpu_memory_info(False)[3]


def test_b6_an_apu_is_known_by_its_architecture():
    for name in ("gfx1150", "gfx1151", "gfx1103", "gfx90c", "GFX1151", "gfx1151:xnack-"):
        assert ullage.is_apu_architecture(name) is True, name
    for name in ("gfx1100", "gfx11510", "gfx115", "gfx90a", "xgfx1151", "", None):
        assert ullage.is_apu_architecture(name) is False, name


def test_b7_safety_counts_our_own_releasable_cache():
    gpus = pytorch_with()
    gpus.elsewhere, gpus.allocated = 6 * GIB, GIB // 2
    assert ullage.check_memory_safety() == (False, "Only 1.50GB free, need 2.00GB")
    assert ullage.check_memory_safety(1.5) == (True, "Memory OK: 1.50GB free")
    gpus.stranded = GIB // 4
    assert ullage.check_memory_safety(0) == (True, "Memory OK: 1.25GB free")
    for bad in (-0.1, math.nan):
        with pytest.raises(ValueError, match="required_memory_gb"):
            ullage.check_memory_safety(bad)


def test_b7_on_the_driver_idle_pages_and_cached_buffers_are_usable():
    Cuda("context_bytes=0,other_process_bytes=4GiB")
    allocator = ullage.GpuMemoryAllocator("cuda:0")
    held = allocator.allocate([768 * MIB], "uint8", zero=False)
    allocator.allocate([256 * MIB], "uint8", zero=False)
    allocator.reserve(GIB)
    assert ullage.get_gpu_memory_info()[3] == 2 * GIB
    assert ullage.check_memory_safety(3.25) == (True, "Memory OK: 3.25GB free")
    assert held.is_live


def test_b8_preflight_answers_without_figures():
    no_gpu()
    assert ullage.check_memory_safety(1e9) == (True, "CUDA not available")
    fail(pytorch_with(), "mem_get_info", RuntimeError("lost"))
    assert ullage.check_memory_safety(1e9) == (True, "Memory info unavailable")


def test_b9_matrices_must_take_under_half():
    gpus = pytorch_with()
    gpus.total, gpus.elsewhere = 1000, 0

    def fits(sizes, element_size=1):
        return ullage.check_memory_requirements("cuda:0", sizes, element_size)

    assert fits([(499, 1)]) and fits([(10, 10), (4, 6)], 4) and fits([])
    assert not fits([(500, 1)]) and not fits([(10, 10), (5, 5)], 4)
    assert not fits([(2**32, 2**32)]) and not fits([(2**63, 1)], 2) and not fits([(2**70, 1)])
    assert not fits([(2**63, 1), (2**63, 1)])
    with pytest.raises(ValueError, match="rows"):
        fits([(-1, 1)])
    fail(gpus, "mem_get_info", RuntimeError("lost"))
    with pytest.raises(ullage.Error, match="RuntimeError: lost"):
        fits([(1, 1)])


def test_b9_matrices_are_checked_on_a_driver_and_on_the_host():
    Cuda("context_bytes=0")
    assert ullage.check_memory_requirements(0, [(GIB - 1, 1)], 4)
    assert not ullage.check_memory_requirements(0, [(GIB, 1)], 4)
    assert ullage.check_memory_requirements("cpu", [(10, 10)], 4)
    assert not ullage.check_memory_requirements("cpu", [(2**25, 2**25)], 4)


def test_b7_the_idle_pages_of_a_pool_made_by_hand_are_not_usable():
    Cuda("context_bytes=0,total_bytes=64MiB")
    with own_pool("cuda:0"):
        assert ullage.check_memory_safety(56 / 1024)[0]
        assert not ullage.check_memory_safety(57 / 1024)[0]

"""GPUs whose memory is the host's, and frameworks that have other names for them."""

import sys

import pytest

import ullage
from drivers import GIB, MIB, Cuda, Hip, Metal, allocate
from stand_ins import OutOfMemoryError, pytorch_with

HUGE = 2**46
STRIX_HALO = "gfx_target=110501,integrated=0"


def host_figures():
    info = ullage.get_gpu_memory_info(device="cpu")
    return info[0], info[3]


def rocm_pytorch_on(settings):
    gpus = pytorch_with("rocm")
    driver = Hip()
    driver.library.hip_double_configure(f"devices=2,{settings}".encode())
    return gpus, driver


@pytest.mark.parametrize(
    ("driver", "settings"), [(Cuda, "integrated=1"), (Hip, STRIX_HALO), (Metal, "unified=1")]
)
def test_the_figures_are_within_the_machine(driver, settings):
    driver(f"{settings},total_bytes={HUGE}")
    total, _, _, free = ullage.get_gpu_memory_info()
    assert 0 < free <= total == host_figures()[0]


@pytest.mark.parametrize(("driver", "settings"), [(Cuda, "integrated=1"), (Hip, STRIX_HALO)])
def test_more_than_the_machine_has_is_refused_before_the_driver_is_asked(driver, settings):
    driver = driver(f"{settings},total_bytes={HUGE}")
    held = allocate(driver.device, MIB)
    before = driver.allocations()
    with pytest.raises(MemoryError, match="comes out of the host's"):
        allocate(driver.device, host_figures()[0] + GIB, zero=False)
    assert driver.allocations() == before and held.is_live


def test_pinning_more_than_the_machine_has_is_refused():
    driver = Hip()
    pinned = ullage.GpuMemoryAllocator("hip:0", strategy=ullage.MemoryStrategy.Pinned)
    with pytest.raises(MemoryError, match="comes out of the host's"):
        pinned.allocate([host_figures()[0] + GIB], "uint8", zero=False)
    assert driver.calls("hipHostMalloc") == 0


def test_what_the_host_has_promised_is_not_free_on_the_gpu():
    Hip(f"{STRIX_HALO},total_bytes={HUGE}")
    before = ullage.get_gpu_memory_info()[3]
    untouched = allocate("cpu", before // 2, zero=False)
    with pytest.raises(MemoryError, match="comes out of the host's"):
        allocate("hip:0", before * 3 // 4, zero=False)
    assert ullage.get_gpu_memory_info()[3] == pytest.approx(before - untouched.size, rel=0.4)


@pytest.mark.parametrize(
    ("driver", "settings", "is_same"),
    [(Hip, STRIX_HALO, True), (Hip, "", False), (Metal, "", True), (Metal, "unified=0", False)],
)
def test_a_fallback_says_when_it_cannot_help(driver, settings, is_same, caplog):
    driver = driver(settings)

    @ullage.safe_gpu_operation
    def work(use_gpu=True):
        if use_gpu:
            raise OutOfMemoryError("HIP out of memory. Tried to allocate 2.00 GiB")
        return "on the CPU"

    assert work() == "on the CPU"
    (record,) = caplog.records
    assert (f"{driver.device} and the CPU have the same memory" in record.getMessage()) is is_same


def test_pytorch_on_rocm_and_ullage_share_one_device():
    rocm_pytorch_on("")
    held = allocate("cuda:1", 4 * MIB)
    assert held.device == "hip:1"
    for name in (None, 1, "cuda", "cuda:1", "hip:1"):
        info = ullage.get_gpu_memory_info(device=name)
        assert (info.device, info[1]) == ("hip:1", GIB // 4 + held.size)


def test_pytorch_on_mps_and_ullage_share_one_device():
    mps = pytorch_with("mps")
    driver = Metal()
    held = allocate("mps", 4 * MIB)
    mps.reserved += driver.bytes_in_use()
    info = ullage.get_gpu_memory_info()
    assert (info.device, info[1], info[2]) == ("metal:0", GIB // 4 + held.size, mps.reserved)


@pytest.mark.parametrize("name_in_pytorch", ["gfx1151", "gfx1100"])
def test_on_an_apu_our_figures_replace_those_that_pytorch_passes_on(name_in_pytorch):
    gpus, _ = rocm_pytorch_on(f"{STRIX_HALO},total_bytes=2GiB,reported_free_bytes=120GiB")
    gpus.properties = {"gcnArchName": name_in_pytorch}
    total, _, reserved, free = ullage.get_gpu_memory_info()
    assert (total, reserved) == (2 * GIB, GIB)
    assert 0 < free <= GIB


def test_without_rocm_cuda_means_cuda():
    pytorch_with("rocm")
    del sys.modules["torch"]
    Cuda().configure("init_error=0")
    assert allocate("cuda:1", MIB).device == "cuda:1"

"""The tensor allocator and the buffer pool."""

import itertools
import os
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import ullage
from drivers import (
    CUDA_LIKE,
    DEVICES,
    GIB,
    GPUS,
    MIB,
    WITH_LATE_WORK,
    Cuda,
    Hip,
    Host,
    Metal,
    OpenCl,
    no_gpu,
    read,
)

on_each_device = pytest.mark.parametrize("driver", DEVICES)


def allocator_on(driver, *args, **options):
    return ullage.GpuMemoryAllocator(driver().device, *args, **options)


def take(allocator, size):
    return allocator.allocate([size], ullage.DType.U8)


@pytest.mark.parametrize(
    ("driver", "title"),
    [(Host, "CPU"), (Cuda, "CUDA"), (Hip, "HIP"), (Metal, "Metal"), (OpenCl, "OpenCL")],
)
def test_b38_b49_an_allocator_knows_its_device_and_starts_at_zero(driver, title):
    allocator = allocator_on(driver)
    assert (allocator.device(), allocator.device_info()) == (driver.device, title)
    assert (allocator.is_cuda(), allocator.is_metal()) == (driver is Cuda, driver is Metal)
    assert allocator.get_gpu_stats() == (0, 0, 0, 0)
    assert allocator.get_pool_stats() == (0, 0, 268435456)


def test_b39_an_absent_device_is_named():
    Cuda()
    assert ullage.create_cuda_allocator(1).device() == "cuda:1"
    for create in (
        ullage.create_cuda_allocator,
        ullage.new_cuda,
        ullage.GpuMemoryAllocator.new_cuda,
    ):
        with pytest.raises(ullage.Error, match="CUDA device 7"):
            create(7)
    for create in (ullage.create_metal_allocator, ullage.GpuMemoryAllocator.new_metal):
        with pytest.raises(ullage.Error, match=r"Metal device 0.*no device 'metal:0'"):
            create()


def test_b39_an_absent_driver_is_named():
    no_gpu()
    with pytest.raises(ullage.Error, match="CUDA device 0"):
        ullage.create_cuda_allocator(0)


@on_each_device
def test_b40_the_best_device_is_chosen(driver):
    driver()
    assert ullage.create_gpu_allocator().device() == driver.device
    if driver is Host:
        with pytest.raises(ullage.Error, match=r"^No GPU devices available$"):
            ullage.create_gpu_allocator(allow_host=False)


def test_b40_hip_before_opencl():
    OpenCl()
    Hip()
    assert ullage.create_gpu_allocator().device() == "hip:0"


def test_b39_b40_metal_is_found():
    Hip()
    Metal()
    assert ullage.create_metal_allocator().device() == "metal:0"
    assert ullage.create_gpu_allocator().device() == "metal:0"


def test_b40_cuda_comes_first_unless_it_fails():
    OpenCl()
    driver = Cuda()
    driver.configure("init_error=0")
    driver.fail("cuDevicePrimaryCtxRetain", count=4)
    assert ullage.create_gpu_allocator().device() == "opencl:0"
    assert ullage.create_gpu_allocator().device() == "cuda:0"


def test_b41_each_dtype_has_its_own_size():
    sizes = {"F64": 8, "I64": 8, "F32": 4, "I32": 4, "U32": 4, "F16": 2, "BF16": 2}
    sizes |= {"I8": 1, "U8": 1, "Bool": 1}
    allocator = allocator_on(Host, 0)
    assert {dtype.name: dtype.itemsize for dtype in ullage.DType} == sizes
    for dtype in ullage.DType:
        buffer = allocator.allocate([1024], dtype)
        assert (buffer.dtype, buffer.size) == (dtype, 1024 * sizes[dtype.name])
    for other in ("int16", "complex64", float, None):
        with pytest.raises(ValueError, match="none of the dtypes"):
            allocator.allocate([1], other)


@on_each_device
def test_b42_buffers_are_aligned_and_apart(driver):
    allocator = allocator_on(driver)
    shapes = [[], [1], [3, 5], [7, 11, 13], [1000, 1000]] * 3
    buffers = [allocator.allocate(shape, "float32") for shape in shapes]
    assert [buffer.nbytes for buffer in buffers[:5]] == [4, 4, 60, 4004, 4_000_000]
    kind = ullage.MemoryType.SystemRAM if driver is Host else ullage.MemoryType.DeviceMemory
    for buffer in buffers:
        assert buffer.ptr % 256 == 0 < buffer.ptr and buffer.size >= buffer.nbytes
        assert (buffer.alignment, buffer.memory_type) == (256, kind)
        assert (buffer.native_handle() == buffer.ptr) is (driver not in (Metal, OpenCl))
    places = {(buffer.native_handle(), buffer.native_offset()) for buffer in buffers}
    assert len(places) == len(buffers)
    for low, high in itertools.pairwise(sorted(buffers, key=lambda buffer: buffer.ptr)):
        assert low.ptr + low.size <= high.ptr


def test_b43_bad_shapes_are_rejected_and_are_no_oom():
    allocator = allocator_on(Host)
    for shape in ([0], [4, 0], [-1], [-2, -2], [2**32, 2**32], [2**62], [2**64], [2**63 - 1]):
        with pytest.raises(ValueError, match=r"dimension|overflows") as caught:
            allocator.allocate(shape, "float32")
        assert not ullage.is_oom(caught.value)
    assert allocator.get_gpu_stats() == (0, 0, 0, 0)


@on_each_device
def test_b44_contents_are_zero_unless_that_is_waived(driver):
    allocator = allocator_on(driver)
    for zero, expected in [(True, bytes(4096)), (False, b"x" * 4096)]:
        buffer = take(allocator, 4096)
        assert read(buffer) == bytes(4096)
        ullage.copy_host_to_device_async(b"x" * 4096, buffer)
        allocator.deallocate(buffer)
        again = allocator.allocate([4096], "uint8", zero=zero)
        assert (again.ptr, read(again)) == (buffer.ptr, expected)
        allocator.deallocate(again)


@pytest.mark.parametrize("driver", WITH_LATE_WORK)
def test_b45_reuse_takes_the_best_fit_with_no_driver_allocation(driver):
    driver = driver()
    allocator = ullage.GpuMemoryAllocator(driver.device)
    buffers = [take(allocator, size * MIB) for size in (8, 6, 6, 4)]
    for buffer in buffers:
        allocator.deallocate(buffer)
    before = driver.allocations()
    reused = [allocator.allocate([MIB + 1], "float32") for _ in range(3)]
    assert [buffer.ptr for buffer in reused] == [buffers[index].ptr for index in (1, 2, 0)]
    assert driver.allocations() == before
    assert take(allocator, 2 * MIB - 1).ptr != buffers[3].ptr


def test_b45_a_size_is_at_most_twice_the_request():
    allocator = allocator_on(Host)
    rng = random.Random(45)
    for _ in range(2000):
        size = rng.randint(1, rng.choice([300, 3000]))
        assert size <= take(allocator, size).size <= max(2 * size, 256)


@on_each_device
def test_b46_the_cache_stays_within_its_cap(driver):
    allocator = allocator_on(driver, 3072)
    buffers = [take(allocator, size) for size in (2048, 2048, 1024, 256, 8 * MIB)]
    cached = []
    for buffer in buffers:
        with pytest.raises(AttributeError):
            buffer.size = 1
        allocator.deallocate(buffer.ptr)
        cached.append(allocator.get_pool_stats()[:2])
    assert cached == [(1, 2048), (1, 2048), (2, 3072), (2, 3072), (2, 3072)]
    for null in (None, 0, ullage.TensorBuffer()):
        allocator.deallocate(null)
    assert allocator.get_gpu_stats().deallocation_count == 5


@on_each_device
def test_b47_bad_frees_are_rejected(driver):
    allocator, other = allocator_on(driver), ullage.GpuMemoryAllocator(driver.device)
    freed, foreign = take(allocator, 1024), take(other, 1024)
    allocator.deallocate(freed)
    with pytest.raises(ValueError, match="already been freed"):
        allocator.deallocate(freed.ptr)
    live = take(allocator, 1024)
    assert live.ptr == freed.ptr
    before = allocator.get_gpu_stats(), allocator.get_pool_stats()
    for bad, words in [
        (freed, "already been freed"),
        (foreign, "not allocated here"),
        (foreign.ptr, "not allocated here"),
        (256, "not allocated here"),
        (live.ptr + 256, "inside one"),
    ]:
        with pytest.raises(ValueError, match=words):
            allocator.deallocate(bad)
    assert (allocator.get_gpu_stats(), allocator.get_pool_stats()) == before
    assert live.is_live and foreign.is_live


@on_each_device
def test_b48_reuse_counts_and_failures_do_not(driver):
    allocator = allocator_on(driver)
    start = allocator.get_gpu_stats()
    allocator.deallocate(take(allocator, 1024))
    held = take(allocator, 1024)
    with pytest.raises(ullage.OutOfMemoryError):
        take(allocator, 2**60)
    stats = allocator.get_gpu_stats()
    assert (stats.allocated_bytes, stats.peak_bytes) == (held.size, 1024)
    assert (stats.allocation_count, stats.deallocation_count, start) == (2, 1, (0, 0, 0, 0))


@pytest.mark.parametrize("driver", CUDA_LIKE)
def test_b48_a_failed_fill_counts_nothing_and_leaks_nothing(driver):
    driver = driver()
    allocator = ullage.GpuMemoryAllocator(driver.device)
    allocator.reserve(MIB)
    driver.fail(driver.fill)
    with pytest.raises(ullage.Error):
        take(allocator, MIB)
    assert (allocator.get_gpu_stats(), ullage.get_gpu_memory_info()[1]) == ((0, 0, 0, 0), 0)


@on_each_device
def test_b50_clearing_leaves_live_buffers(driver):
    allocator = allocator_on(driver)
    live = take(allocator, 4)
    ullage.copy_host_to_device_async(b"live", live)
    take(allocator, 64 * MIB)
    stats = allocator.get_gpu_stats()
    assert allocator.get_pool_stats()[:2] == (1, 64 * MIB)
    allocator.clear_pool()
    assert ullage.get_gpu_memory_info(device=driver.device)[2] < 64 * MIB
    assert (allocator.get_pool_stats(), allocator.get_gpu_stats()) == ((0, 0, 256 * MIB), stats)
    assert read(live) == b"live"
    allocator.deallocate(live)


@pytest.mark.parametrize("driver", GPUS)
def test_b51_the_total_is_the_devices_own(driver):
    driver = driver(f"total_bytes={GIB}")
    allocator = ullage.GpuMemoryAllocator(driver.device)
    take(allocator, 4096)
    held = take(allocator, 1024)
    assert allocator.get_memory_info() == (GIB, held.size, 4096)
    ram = int(Path("/proc/meminfo").read_text().split()[1]) * 1024
    total = ullage.GpuMemoryAllocator("cpu").get_memory_info().total_bytes
    assert 0 < total == ullage.get_gpu_memory_info(device="cpu")[0] <= ram


@on_each_device
def test_b52_every_cache_is_given_up_before_a_request_fails(driver):
    allocator, pool = allocator_on(driver), ullage.MemoryPool(4, "uint8")
    with ullage.budget("64MiB"):
        take(allocator, 20 * MIB)
        pool.get_buffer(driver.device, 20 * MIB)
        held = take(allocator, 50 * MIB)
        assert (allocator.get_pool_stats()[0], pool.poolsize()) == (0, 0)
        with pytest.raises(MemoryError, match=f"{30 * MIB} bytes") as caught:
            take(allocator, 30 * MIB)
        assert ullage.is_oom(caught.value) and ullage.is_oom(str(caught.value))
        allocator.deallocate(held)
        assert take(allocator, 30 * MIB).is_live


@on_each_device
def test_b53_threads_balance_and_survive_each_others_failures(driver):
    allocator = allocator_on(driver, 64 * 1024)

    def work(seed):
        rng = random.Random(seed)
        for step in range(100):
            data = bytes([seed]) * rng.randint(1, 9000)
            buffer = take(allocator, len(data))
            ullage.copy_host_to_device_async(data, buffer)
            if step % 25 == 0:
                with pytest.raises(MemoryError):
                    take(allocator, 2**60)
            assert read(buffer) == data
            allocator.deallocate(buffer)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
    allocated, _, allocations, deallocations = allocator.get_gpu_stats()
    assert (allocated, allocations, deallocations) == (0, 400, 400)


@pytest.mark.parametrize("driver", GPUS)
def test_b54_the_pool_lends_the_smallest_fit_on_the_right_device(driver):
    driver = driver()
    pool = ullage.MemoryPool(10, "float32")
    assert pool.poolsize() == 0
    lent = {size: pool.get_buffer(driver.device, size) for size in (200, 150, 99, 201)}
    elsewhere = pool.get_buffer("cpu", 100)
    for buffer in (*lent.values(), elsewhere):
        pool.return_buffer(buffer)
    assert pool.poolsize() == 5
    first, second, third = (pool.get_buffer(driver.device, 100) for _ in range(3))
    assert (first.ptr, second.ptr) == (lent[150].ptr, lent[200].ptr)
    assert (first.shape, third.size, third.device, pool.poolsize()) == (
        (100,),
        400,
        driver.device,
        3,
    )


@on_each_device
def test_b55_b56_the_buffer_pool_takes_returns_and_keeps_its_totals(driver):
    device = driver().device
    pool = ullage.MemoryPool(2, "float64")
    assert pool.total_allocated() == 0
    buffers = [pool.get_buffer(device, size) for size in (10, 100, 1000, 10_000)]
    assert pool.total_allocated() == 11_110
    for buffer in buffers[:3]:
        pool.return_buffer(buffer)
    assert (pool.poolsize(), pool.total_allocated()) == (2, 10_110)
    for bad in (buffers[0], ullage.MemoryPool(2, "float64").get_buffer(device, 10)):
        with pytest.raises(ValueError, match="cannot free"):
            pool.return_buffer(bad)
    pool.clear()
    assert (pool.poolsize(), pool.total_allocated()) == (0, 10_000)
    assert read(buffers[3]) == bytes(80_000)


@pytest.mark.parametrize("driver", WITH_LATE_WORK)
def test_b57_on_demand_goes_to_the_driver_each_time_and_pooled_does_not(driver):
    driver = driver()
    on_demand = ullage.GpuMemoryAllocator(driver.device, strategy=ullage.MemoryStrategy.OnDemand)
    for _ in range(3):
        buffer = take(on_demand, 4 * MIB)
        assert driver.bytes_in_use() >= 4 * MIB
        on_demand.deallocate(buffer)
        assert driver.bytes_in_use() == 0
    pooled = ullage.GpuMemoryAllocator(driver.device, strategy=ullage.MemoryStrategy.Pooled)
    pooled.reserve(16 * MIB)
    before = driver.allocations()
    held = [take(pooled, 4 * MIB) for _ in range(4)]
    assert driver.allocations() == before and len(held) == 4


@pytest.mark.parametrize("name", ["Unified", "Pinned"])
@pytest.mark.parametrize("driver", WITH_LATE_WORK)
def test_b57_the_host_can_address_unified_and_pinned_memory(driver, name):
    driver = driver()
    buffer = take(ullage.GpuMemoryAllocator(0, strategy=ullage.MemoryStrategy[name]), 4)
    assert buffer.memory_type is ullage.MemoryType[f"{name}Memory"]
    if isinstance(driver, Cuda):
        assert driver.calls({"Unified": "cuMemAllocManaged", "Pinned": "cuMemHostAlloc"}[name]) == 1
    memoryview(buffer)[:] = b"both"
    on_device = take(ullage.GpuMemoryAllocator(0), 4)
    ullage.copy_host_to_device_async(buffer, on_device)
    assert read(on_device) == b"both"


@pytest.mark.parametrize(("driver", "name"), [(Host, "Pinned"), (OpenCl, "Unified")])
def test_b57_an_unsupported_strategy_is_an_error(driver, name):
    with pytest.raises(ullage.Error, match=f"cannot make that pool on {driver.device}"):
        allocator_on(driver, strategy=ullage.MemoryStrategy[name])


@pytest.mark.parametrize("driver", WITH_LATE_WORK)
def test_a_fork_keeps_the_hosts_buffers_and_refuses_the_gpus(driver):
    driver = driver()
    host, gpu = ullage.GpuMemoryAllocator("cpu"), ullage.GpuMemoryAllocator(driver.device)
    held = [take(host, 1024), take(gpu, 1024)]
    take(gpu, 1024)
    if (child := os.fork()) == 0:
        status = 1
        try:
            held.clear()
            assert bytes(take(host, 1024)) == bytes(1024)
            with pytest.raises(ullage.Error, match="fork"):
                take(gpu, 1024)
            ullage.emergency_memory_cleanup()
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0

"""A budget beside a `MemPool` whose own allocator calls Python, and can sleep, as vLLM's does."""

import ctypes
import time
from ctypes import byref, c_int, c_uint64

import pytest
import torch

import ullage
from python_allocator import PythonAllocator
from tensors import GIB, MIB, empty

pytestmark = pytest.mark.double("")

# CUmemAllocationProp and CUmemAccessDesc, for pinned memory that device 0 reads and writes.
PROPERTIES = (c_int * 8)(1, 0, 1, 0)
ACCESS = (c_int * 3)(1, 0, 3)


class SleepingPool:
    def __init__(self, delay=0):
        torch.cuda.synchronize()
        self._driver = ctypes.CDLL("libcuda.so.1")
        self._delay = delay
        self.sizes = {}
        self._allocator = PythonAllocator(self._allocate, self._free)
        self.pool = self._allocator.make_pool()

    def empty(self, size):
        with torch.cuda.use_mem_pool(self.pool):
            return empty(size)

    def sleep(self):
        for address, size in self.sizes.items():
            self._call("cuMemUnmap", address, size)

    def wake(self):
        for address, size in self.sizes.items():
            self._map(address, size)

    def _allocate(self, size, _device, _stream):
        time.sleep(self._delay)
        address = c_uint64()
        self._call("cuMemAddressReserve", byref(address), size, 0, 0, 0)
        self._map(address.value, size)
        self.sizes[address.value] = size
        return address.value

    def _free(self, address, size, _device, _stream):
        self._call("cuMemUnmap", address, size)
        del self.sizes[address]

    def _map(self, address, size):
        handle = c_uint64()
        self._call("cuMemCreate", byref(handle), size, PROPERTIES, 0)
        self._call("cuMemMap", address, size, 0, handle, 0)
        self._call("cuMemSetAccess", address, size, ACCESS, 1)
        self._call("cuMemRelease", handle)

    def _call(self, name, *arguments):
        words = (c_uint64(each) if isinstance(each, int) else each for each in arguments)
        assert self._driver[name](*words) == 0, name


@pytest.fixture(params=["native", "ullage"])
def mode(request):
    return request.param


@pytest.fixture
def kept():
    """What must outlive the test, since PyTorch calls a pool's allocator as the pool ends."""
    return []


def test_an_allocator_that_calls_python_does_not_deadlock_with_the_watcher(mode, kept):
    ullage.install("4GiB", allocator=mode)
    # PyTorch's lock is then held nearly all the time, through the watcher's first three turns.
    engine = SleepingPool(delay=0.02)
    kept += [engine, *(engine.empty(20 * MIB) for _ in range(100))]
    assert len(engine.sizes) == 100


def test_the_budget_binds_a_pools_own_allocator(mode, kept):
    ullage.install("2GiB", allocator=mode)
    engine = SleepingPool()
    empty(1500 * MIB)
    torch.cuda.empty_cache()
    kept += [engine, engine.empty(GIB)]
    with pytest.raises(torch.OutOfMemoryError, match=r"The budget of 2\.00 GiB ran out"):
        engine.empty(GIB)
    assert sum(engine.sizes.values()) == GIB


def test_the_budget_binds_an_allocator_that_is_older_than_it(kept):
    engine = SleepingPool()
    kept += [engine, engine.empty(GIB)]
    ullage.install("2GiB")
    with pytest.raises(torch.OutOfMemoryError, match=r"2\.00 GiB ran out.*tensors take 1\.00 GiB"):
        engine.empty(GIB)


@pytest.mark.parametrize("budget", [4 * GIB, 7 * GIB])
def test_memory_that_is_asleep_does_not_count_until_it_wakes(mode, budget, kept):
    ullage.install(budget, allocator=mode)
    engine = SleepingPool()
    kept += [engine, engine.empty(budget - GIB)]
    engine.sleep()
    assert torch.cuda.mem_get_info()[0] > budget - 300 * MIB
    trainer = empty(budget - GIB)
    with pytest.raises(torch.OutOfMemoryError) as caught:
        empty(800 * MIB)
    assert f"Live tensors take {budget // GIB - 1}.00 GiB of it" in str(caught.value)

    del trainer
    torch.cuda.empty_cache()
    engine.wake()
    with pytest.raises(torch.OutOfMemoryError, match="The budget of"):
        empty(800 * MIB)


@pytest.mark.double("nvml_init_error=9")
def test_sleep_is_noticed_with_no_nvml(kept):
    ullage.install("4GiB")
    engine = SleepingPool()
    kept += [engine, engine.empty(3 * GIB)]
    engine.sleep()
    assert empty(3 * GIB).nbytes == 3 * GIB

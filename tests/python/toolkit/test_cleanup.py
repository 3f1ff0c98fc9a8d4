"""The cleanup tiers, and the guard."""

import asyncio
import gc
import traceback
import weakref

import pytest

import ullage
from drivers import (
    CUDA_LIKE,
    GIB,
    GPUS,
    MIB,
    WITH_LATE_WORK,
    Cuda,
    OpenCl,
    allocate,
    no_gpu,
    own_pool,
    read,
)
from stand_ins import KINDS, OutOfMemoryError, cleanups, fail, pytorch_with, steps

TIERS = [f"{tier}_memory_cleanup" for tier in ("simple", "gentle", "aggressive", "emergency")]


class Cycle:
    def __init__(self, held=None):
        self.held = held
        self.itself = self


def reserved(device=None):
    return ullage.get_gpu_memory_info(device=device)[2]


@pytest.mark.parametrize("kind", KINDS)
def test_b10_simple_cleanup_collects_and_then_releases_without_waiting(kind):
    gpus = pytorch_with(kind)
    gc.disable()
    weakref.finalize(Cycle(), setattr, gpus, "allocated", GIB // 8)
    assert ullage.simple_memory_cleanup() is True
    assert gpus.reserved == GIB // 8
    assert steps(gpus) == ["empty_cache"]


def test_b10_one_call_returns_a_cycles_buffer():
    no_gpu()
    gc.disable()
    allocator = ullage.GpuMemoryAllocator("cpu")
    Cycle(allocator.allocate([8 * MIB], "uint8"))
    assert reserved("cpu") >= 8 * MIB
    ullage.simple_memory_cleanup()
    assert reserved("cpu") == 0


@pytest.mark.parametrize("driver", WITH_LATE_WORK)
def test_b10_b11_only_the_gentle_tier_waits_for_queued_work(driver):
    driver = driver()
    allocator = ullage.GpuMemoryAllocator(driver.device)
    buffer = allocator.allocate([8 * MIB], "uint8")
    driver.use()
    for _ in range(200):
        driver.launch(buffer.ptr, buffer.size)
    del buffer
    waits = driver.waits()
    assert ullage.simple_memory_cleanup() is True
    assert driver.waits() == waits
    assert driver.pending_work() > 0 and driver.bytes_in_use() >= 8 * MIB
    assert ullage.gentle_memory_cleanup() is True
    assert (driver.pending_work(), driver.bytes_in_use()) == (0, 0)


@pytest.mark.parametrize("kind", KINDS)
def test_b11_gentle_cleanup_collects_then_synchronises_then_releases(kind):
    gpus = pytorch_with(kind)
    gc.disable()
    garbage = weakref.ref(Cycle())
    was_collected = []
    gpus._hooks["synchronize"] = lambda: was_collected.append(garbage() is None)
    assert ullage.gentle_memory_cleanup() is True
    assert steps(gpus) == ["synchronize", "empty_cache"]
    assert was_collected == [True]


@pytest.mark.parametrize("tier", TIERS[2:])
@pytest.mark.parametrize("driver", GPUS)
def test_b12_every_pool_gives_back_its_idle_pages(driver, tier):
    driver = driver()
    with own_pool(driver.device), own_pool("host"):
        assert ullage.gentle_memory_cleanup() is True
        assert reserved() >= 8 * MIB and reserved("cpu") >= 8 * MIB
        assert getattr(ullage, tier)() is True
        assert (reserved(), reserved("cpu"), driver.bytes_in_use()) == (0, 0, 0)


def test_b13_the_remaining_steps_follow_one_that_fails(caplog):
    gpus = pytorch_with()
    fail(gpus, "synchronize", RuntimeError("first"))
    fail(gpus, "empty_cache", RuntimeError("second"))
    with own_pool("host"):
        assert ullage.emergency_memory_cleanup() is False
        assert reserved("cpu") == 0
    assert [message.split()[-1] for message in caplog.messages] == ["first", "second"]


@pytest.mark.parametrize("tier", TIERS)
def test_b14_without_a_gpu_garbage_is_still_collected(tier, caplog):
    no_gpu()
    gc.disable()
    garbage = weakref.ref(Cycle())
    assert getattr(ullage, tier)() is False
    assert garbage() is None and not caplog.records


@pytest.mark.parametrize("tier", TIERS)
def test_b14_a_failing_step_logs_an_error(tier, caplog, capfd):
    gpus = pytorch_with()
    fail(gpus, "empty_cache", KeyError("100% lost"))
    assert getattr(ullage, tier)() is False
    (record,) = caplog.records
    assert (record.name, record.levelname) == ("ullage.gpu_memory", "ERROR")
    assert "KeyError: '100% lost'" in record.getMessage()
    assert capfd.readouterr().out == ""
    assert getattr(ullage, tier)() is True


@pytest.mark.parametrize("driver", CUDA_LIKE)
def test_b14_a_drivers_failure_is_logged(driver, caplog):
    driver = driver()
    held = allocate(driver.device, MIB)
    driver.fail(driver.wait)
    assert ullage.gentle_memory_cleanup() is False
    assert f"could not wait for {driver.device}" in caplog.text and held.is_live


@pytest.mark.parametrize("interruption", [KeyboardInterrupt(), SystemExit(143)])
def test_b14_a_signals_exception_during_cleanup_is_not_lost(interruption):
    fail(pytorch_with(), "synchronize", interruption)
    with pytest.raises(type(interruption)) as caught:
        ullage.gentle_memory_cleanup()
    assert caught.value is interruption


def test_b15_each_kind_in_use_is_cleaned():
    opencl = OpenCl()
    ullage.GpuMemoryAllocator("opencl:0").allocate([8 * MIB], "uint8")
    gpus = pytorch_with("mps")
    assert opencl.bytes_in_use() >= 8 * MIB
    assert ullage.cleanup_gpu_memory() is None
    assert steps(gpus) == ["synchronize", "empty_cache"]
    assert opencl.bytes_in_use() == 0


def test_b15_cleanup_with_nothing_in_use_loads_no_driver():
    driver = Cuda()
    assert ullage.cleanup_gpu_memory() is None
    assert driver.calls() == 0


@pytest.mark.parametrize("driver", GPUS)
def test_b16_tiers_repeat_and_leave_live_data(driver):
    allocator = ullage.GpuMemoryAllocator(driver().device)
    data = bytes(range(256)) * 4096
    live = allocator.allocate([len(data)], "uint8")
    ullage.copy_host_to_device_async(data, live)
    left = []
    for tier in TIERS:
        allocator.allocate([64 * MIB], "uint8", zero=False)
        assert getattr(ullage, tier)() is getattr(ullage, tier)() is True
        left.append(reserved())
        assert read(live) == data
    assert left == sorted(left, reverse=True) and left[-1] < 64 * MIB


def test_b16_no_context_is_made_on_an_unused_device():
    driver = Cuda()
    assert [getattr(ullage, tier)() for tier in TIERS] == [True] * 4
    assert driver.contexts_created() == 0
    held = allocate("cuda:1", MIB)
    assert [getattr(ullage, tier)() for tier in TIERS] == [True] * 4
    assert driver.contexts_created() == 1 and held.is_live


def test_b16_pytorch_is_not_asked_to_touch_its_unused_device():
    gpus = pytorch_with()
    ullage.emergency_memory_cleanup()
    touching = ("synchronize", "device", "mem_get_info")
    assert {args for name, args, _ in gpus._calls if name in touching} == {(1,)}


@pytest.mark.parametrize("on_error", [False, True])
@pytest.mark.parametrize("on_success", [False, True])
def test_b17_each_outcome_has_its_own_flag(on_success, on_error):
    gpus = pytorch_with()

    def returns():
        with ullage.gpu_memory_guard(on_success, on_error) as nothing:
            assert cleanups(gpus) == 0
            return nothing

    assert returns() is None
    assert cleanups(gpus) == on_success
    with pytest.raises(KeyboardInterrupt), ullage.gpu_memory_guard(on_success, on_error):
        raise KeyboardInterrupt
    assert steps(gpus) == ["synchronize", "empty_cache"] * (on_success + on_error)


def test_b17_guards_nest_and_decorate():
    gpus = pytorch_with()

    class Model:
        @ullage.gpu_memory_guard()
        def plain(self):
            with ullage.gpu_memory_guard():
                return cleanups(gpus)

        @ullage.gpu_memory_guard()
        def generator(self):
            yield cleanups(gpus)

        @ullage.gpu_memory_guard()
        async def coroutine(self):
            return cleanups(gpus)

    assert (Model().plain(), list(Model().generator())) == (0, [2])
    assert (asyncio.run(Model().coroutine()), cleanups(gpus)) == (3, 4)


def test_b18_the_same_error_comes_out_even_if_cleanup_fails():
    fail(pytorch_with(), "synchronize", RuntimeError("lost"))
    error = ValueError("mine")

    def inner():
        kept_for_the_debugger = 1  # noqa: F841
        raise error

    with pytest.raises(ValueError, match="mine") as caught, ullage.gpu_memory_guard():
        inner()
    assert caught.value is error and error.__context__ is None
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    assert frames[-1].f_locals["kept_for_the_debugger"] == 1


def test_b18_after_an_oom_locals_go_before_the_cleanup():
    gpus = pytorch_with()
    tensors = []
    alive_at_cleanup = []
    gpus._hooks["synchronize"] = lambda: alive_at_cleanup.extend(each() for each in tensors)

    def first():
        tensor = Cycle()
        tensors.append(weakref.ref(tensor))
        locals()
        raise OutOfMemoryError("full")

    def second():
        tensor = Cycle()
        tensors.append(weakref.ref(tensor))
        try:
            first()
        except OutOfMemoryError as error:
            raise OutOfMemoryError("still full") from error

    with pytest.raises(OutOfMemoryError) as caught, ullage.gpu_memory_guard():
        second()
    assert alive_at_cleanup == [None, None]
    assert "in first" in "".join(traceback.format_exception(caught.value))


def test_b18_a_generator_that_passed_the_oom_on_is_not_closed():
    no_gpu()

    def worker():
        try:
            raise MemoryError
        except MemoryError as error:
            yield error
        yield "still running"

    results = worker()
    with pytest.raises(MemoryError), ullage.gpu_memory_guard():
        raise next(results)
    assert next(results) == "still running"


def test_b18_a_finished_coroutines_locals_are_released():
    no_gpu()

    async def work():
        try:
            held = allocate("cpu", 8 * MIB)
            await asyncio.sleep(0)
            allocate(held.device, 2**60)
        finally:
            await asyncio.sleep(0)

    async def guarded():
        with pytest.raises(MemoryError) as caught, ullage.gpu_memory_guard():
            await work()
        return reserved("cpu"), caught

    assert asyncio.run(guarded())[0] == 0

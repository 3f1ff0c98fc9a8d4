"""Timing that accounts for queued work."""

import json
import time
from datetime import datetime, timezone

import pytest

import ullage
from drivers import CUDA_LIKE, DEVICES, MIB, WITH_LATE_WORK, allocate, no_gpu
from stand_ins import KINDS, Event, fail, pytorch_with, steps

DEFAULT_MODE = "direct-button-to-spaces-gpu-callback"
PAUSE = 0.02


def make_timing(**fields):
    required = {
        "callback_entry_perf_counter": time.perf_counter(),
        "callback_entry_utc": "2026-01-01T00:00:00+00:00",
        "cuda_available_at_entry": False,
    }
    return ullage.GpuCallbackTiming(**{**required, **fields})


def queue_work(driver):
    buffer = allocate(driver.device, MIB)
    driver.use()
    for _ in range(200):
        driver.launch(buffer.ptr, buffer.size)
    return buffer


@pytest.mark.parametrize("kind", KINDS)
def test_b30_the_clock_is_read_first_and_there_is_one_wait(kind):
    gpus = pytorch_with(kind)
    queries = []
    for query in ("is_available", "is_initialized", "driver_allocated_memory"):
        gpus._hooks[query] = lambda: queries.append(time.perf_counter())
    timing = ullage.start_gpu_callback_timing(dispatch_mode=7)
    assert timing.callback_entry_perf_counter <= queries[0]
    assert (steps(gpus), timing.dispatch_mode) == (["synchronize"], "7")


def test_b30_a_failed_query_does_not_escape():
    fail(pytorch_with(), "is_available", OSError("no driver"))
    assert ullage.start_gpu_callback_timing().cuda_ready_error == "OSError: no driver"


def test_b31_callback_timing_has_its_fields_and_defaults():
    timing = make_timing()
    assert timing.cuda_initial_sync_seconds is timing.callback_entry_to_cuda_ready_seconds is None
    assert timing.cuda_ready_utc is timing.cuda_ready_error is None
    assert (timing.cuda_ready_status, timing.dispatch_mode) == ("not-attempted", DEFAULT_MODE)
    assert timing.checkpoints == {} and timing.checkpoints is not make_timing().checkpoints
    with pytest.raises(TypeError):
        ullage.GpuCallbackTiming(1.0, "now")


def test_b31_b32_callback_timing_starts_without_a_gpu(monkeypatch):
    no_gpu()
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    time.tzset()
    before = datetime.now(timezone.utc)
    timing = ullage.start_gpu_callback_timing()
    assert (timing.cuda_available_at_entry, timing.cuda_ready_status) == (False, "cuda-unavailable")
    assert timing.cuda_initial_sync_seconds is timing.cuda_ready_error is None
    assert 0 <= timing.callback_entry_to_cuda_ready_seconds <= timing.elapsed()
    for stamp in (timing.callback_entry_utc, timing.cuda_ready_utc):
        assert stamp.endswith("+00:00")
        assert before <= datetime.fromisoformat(stamp) <= datetime.now(timezone.utc)


@pytest.mark.parametrize("driver", CUDA_LIKE)
def test_b32_callback_timing_waits_for_a_driver_and_notes_its_failure(driver):
    driver = driver()
    buffer = queue_work(driver)
    ready = ullage.start_gpu_callback_timing()
    assert (ready.cuda_ready_status, ready.cuda_ready_error) == ("ready-after-synchronize", None)
    assert driver.pending_work() == 0 and buffer.is_live
    driver.fail(driver.wait)
    failed = ullage.start_gpu_callback_timing()
    assert failed.cuda_ready_status == "initial-sync-failed"
    assert failed.cuda_ready_error.startswith("Error: ")
    for timing in (ready, failed):
        assert timing.cuda_available_at_entry is True and timing.cuda_ready_utc
        assert 0 < timing.cuda_initial_sync_seconds <= timing.callback_entry_to_cuda_ready_seconds


def test_b32_a_frameworks_failure_has_its_type():
    fail(pytorch_with(), "synchronize", KeyError(7))
    assert ullage.start_gpu_callback_timing().cuda_ready_error == "KeyError: 7"


def test_b33_callback_timing_gives_elapsed_time_and_checkpoints(monkeypatch):
    gpus = pytorch_with()
    assert make_timing(callback_entry_perf_counter=time.perf_counter() + 1e6).elapsed() == 0
    timing = make_timing(callback_entry_perf_counter=time.perf_counter() - 5)
    monkeypatch.setattr(time, "time", lambda: 0.0)
    first = timing.checkpoint(1)
    second = timing.checkpoint("1")
    assert 5 <= first < second <= timing.elapsed() < 1000
    assert (timing.checkpoints, steps(gpus)) == ({"1": second}, [])


def test_b34_b35_the_record_has_sixteen_keys():
    timing = make_timing(
        cuda_initial_sync_seconds=0.12345678, checkpoints={"z": 1.00000049, "a": 2.0000006}
    )
    record = timing.to_dict(body_seconds=0.0)
    assert json.loads(json.dumps(record)) == {
        "callback_entry_utc": "2026-01-01T00:00:00+00:00",
        "cuda_available_at_entry": False,
        "cuda_initial_sync_seconds": 0.123457,
        "callback_entry_to_cuda_ready_seconds": None,
        "cuda_ready_utc": None,
        "cuda_ready_error": None,
        "cuda_ready_status": "not-attempted",
        "dispatch_mode": DEFAULT_MODE,
        "checkpoints_seconds_from_callback_entry": {"z": 1.0, "a": 2.000001},
        "gpu_callback_body_seconds": 0.0,
        "measurement_schema": "ullage-gpu-callback-timing-v1",
        "measurement_boundary": "server callback entry through summary-finalization checkpoint",
        "browser_click_to_callback_seconds": None,
        "zerogpu_queue_allocation_wait_seconds": None,
        "browser_click_to_callback_status": "unavailable-by-design-no-frontend-timestamp",
        "zerogpu_queue_allocation_wait_status": "unavailable-by-design-outside-decorated-callback",
    }
    assert record["cuda_available_at_entry"] is False
    record["checkpoints_seconds_from_callback_entry"].clear()
    assert len(timing.checkpoints) == 2
    timing.callback_entry_perf_counter -= 5
    assert 5 <= timing.to_dict()["gpu_callback_body_seconds"] < 1000


def test_b36_earlier_work_is_left_out_and_the_operations_own_is_in():
    gpus = pytorch_with()
    waits_ended = []

    def slow_wait():
        time.sleep(PAUSE)
        waits_ended.append(time.perf_counter())

    gpus._hooks["synchronize"] = slow_wait
    result, seconds, error = ullage.synchronized_wall_time(lambda: steps(gpus), use_cuda=True)
    assert PAUSE <= seconds <= time.perf_counter() - waits_ended[0]
    assert (result, error, len(waits_ended)) == (["synchronize"], None, 2)


@pytest.mark.parametrize("driver", WITH_LATE_WORK)
def test_b36_an_operation_is_timed_on_a_driver(driver):
    driver = driver()
    # Metal waits for each new slab, so the pool gets them now.
    [allocate(driver.device, MIB) for _ in range(4)]
    held = [queue_work(driver)]

    def operation():
        pending = driver.pending_work()
        held.append(queue_work(driver))
        return pending

    assert ullage.synchronized_wall_time(operation, use_cuda=True)[0] == 0
    assert driver.pending_work() == 0
    waits = driver.waits()
    ullage.synchronized_wall_time(operation, use_cuda=False)
    assert driver.waits() == waits
    with pytest.raises(ZeroDivisionError):
        ullage.synchronized_wall_time(lambda: 1 / 0, use_cuda=True)


def test_b37_sync_errors_come_with_the_result():
    gpus = pytorch_with()
    pre, post = OSError("one"), KeyError(2)
    expected = {
        (pre, None): "pre:OSError: one",
        (None, post): "post:KeyError: 2",
        (pre, post): "pre:OSError: one; post:KeyError: 2",
    }
    for failures, text in expected.items():
        fail(gpus, "synchronize", *failures)
        result, _, error = ullage.synchronized_wall_time(lambda: 7, use_cuda=True)
        assert (result, error) == (7, text)


def test_b37_without_a_gpu_both_waits_fail():
    no_gpu()
    result, _, error = ullage.synchronized_wall_time(lambda: 7, use_cuda=True)
    assert (result, error) == (7, "pre:Error: there is no GPU; post:Error: there is no GPU")


@pytest.mark.parametrize("driver", DEVICES)
def test_the_timer_has_a_reading_after_its_block(driver):
    device = driver().device
    with ullage.DeviceTimer() as timer:
        allocate(device, 8 * MIB)
        time.sleep(PAUSE)
        assert not timer.is_ready()
        with pytest.raises(ValueError, match="after its `with` block"):
            timer.seconds()
    # A GPU's first mark may be reached late, so only the host's has a floor.
    assert (PAUSE if device == "host" else 0) <= timer.seconds() < 100
    assert timer.is_ready()


@pytest.mark.parametrize("driver", WITH_LATE_WORK)
def test_the_timer_never_stalls_the_stream(driver):
    driver = driver()
    held = [queue_work(driver)]
    waits = driver.waits()
    with ullage.DeviceTimer() as timer:
        held.append(queue_work(driver))
    timer.is_ready()
    assert driver.waits() == waits and driver.pending_work() > 0
    timer.seconds()
    assert driver.pending_work() == 0


def test_the_timer_follows_pytorchs_current_stream():
    gpus = pytorch_with()
    with ullage.DeviceTimer() as timer:
        pass
    assert [event._calls for event in Event.made] == [[("record", ("stream of 1",), {})]] * 2
    assert (timer.is_ready(), timer.seconds(), steps(gpus)) == (False, 1.5, [])

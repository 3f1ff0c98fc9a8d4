"""Timing that accounts for queued work. In these names, "cuda" covers every kind of GPU."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from ullage import _native
from ullage._arguments import DeviceLike, optional_device_name, stream_handle
from ullage._frameworks import ADAPTERS
from ullage._frameworks.adapter import RunningTimer

_Result = TypeVar("_Result")


@dataclass
class GpuCallbackTiming:
    """The times of one server callback that uses a GPU. Timestamps are ISO 8601, in UTC."""

    callback_entry_perf_counter: float
    callback_entry_utc: str
    cuda_available_at_entry: bool
    cuda_initial_sync_seconds: float | None = None
    callback_entry_to_cuda_ready_seconds: float | None = None
    cuda_ready_utc: str | None = None
    cuda_ready_status: str = "not-attempted"
    cuda_ready_error: str | None = None
    dispatch_mode: str = _native.DEFAULT_DISPATCH_MODE
    checkpoints: dict[str, float] = field(default_factory=dict)

    def elapsed(self) -> float:
        """Seconds since entry. It does not wait for the device."""
        return max(0.0, time.perf_counter() - self.callback_entry_perf_counter)

    def checkpoint(self, name: object) -> float:
        """Stores `elapsed()` under `str(name)`, and returns it."""
        seconds = self.checkpoints[str(name)] = self.elapsed()
        return seconds

    def to_dict(self, *, body_seconds: float | None = None) -> dict[str, Any]:
        """Its record, ready for JSON. The body took `elapsed()` unless `body_seconds` is given."""
        timing = _native.CallbackTiming()
        for name in _SHARED_FIELDS:
            setattr(timing, name, getattr(self, name))
        timing.checkpoints = list(self.checkpoints.items())
        entries = timing.to_dict(self.elapsed() if body_seconds is None else body_seconds)
        return {key: dict(value) if isinstance(value, list) else value for key, value in entries}


_SHARED_FIELDS = {each.name for each in fields(GpuCallbackTiming)} - {
    "callback_entry_perf_counter",
    "checkpoints",
}


def start_gpu_callback_timing(
    *, dispatch_mode: object = _native.DEFAULT_DISPATCH_MODE
) -> GpuCallbackTiming:
    """Reads the clock, then waits for any GPU. A device's error is only recorded."""
    entry = time.perf_counter()
    timing = _native.CallbackTiming.start(str(dispatch_mode))
    return GpuCallbackTiming(entry, **{name: getattr(timing, name) for name in _SHARED_FIELDS})


def synchronized_wall_time(
    operation: Callable[[], _Result], *, use_cuda: bool
) -> tuple[_Result, float, str | None]:
    """Calls `operation()`, and returns its result, the seconds, and any error from synchronising.

    With `use_cuda`, the time has the work that the call queues, and none that was queued before.
    """
    clock = _native.SynchronizedClock.start(bool(use_cuda))
    result = operation()
    seconds, sync_error = clock.stop()
    return result, seconds, sync_error


class DeviceTimer:
    """A `with` block that times its work on one stream, by the device's own events.

    Neither end waits, so the stream keeps running. It times the framework's current stream on the
    current GPU, unless `device` or `stream` names another. Without a GPU it times the host.
    """

    def __init__(self, device: DeviceLike | None = None, *, stream: object = None) -> None:
        self._device = optional_device_name(device)
        self._stream = None if stream is None else stream_handle(stream)
        self._running: RunningTimer | None = None
        self._stopped: RunningTimer | None = None

    def __enter__(self) -> "DeviceTimer":
        if self._running is not None:
            raise ValueError("the timer is already running")
        self._stopped = None
        self._running = self._start(self._device or _native.current_gpu() or "host")
        return self

    def __exit__(self, *_exception: object) -> None:
        self._stopped, self._running = self._running, None
        if self._stopped is not None:
            self._stopped.stop()

    def is_ready(self) -> bool:
        """Whether `seconds()` would return at once."""
        return self._stopped is not None and self._stopped.is_ready()

    def seconds(self) -> float:
        """How long the block's work took. It waits for that work, and for none after it."""
        if self._stopped is None:
            raise ValueError("the timer has a reading only after its `with` block")
        return self._stopped.seconds()

    def _start(self, device: str) -> RunningTimer:
        for adapter in ADAPTERS:
            if self._stream is None and adapter.has_device(device):
                return adapter.start_timer(device)
        return _native.DeviceTimer.start(device, self._stream or 0)

"""Cleanup, by tier and by scope. The library does all but collect garbage."""

import gc
import logging
from collections.abc import Callable

from ullage import _in_flight, _native
from ullage._decorating import Scope
from ullage._oom import is_oom, release_frames, text_of

# The library's own diagnostics reach it too.
logger = logging.getLogger("ullage.gpu_memory")
_native.send_log_to(logger)


def simple_memory_cleanup() -> bool:
    """Collects garbage and releases cached memory, without waiting for the device.

    Like every tier, it never raises, logs a step that fails and goes on with the rest, and returns
    whether there is a GPU and every step worked. The host's pools are cleaned either way.
    """
    return _clean(_native.simple_memory_cleanup, waits=False)


def gentle_memory_cleanup() -> bool:
    """Collects garbage, waits for the device, and releases cached memory."""
    return _clean(_native.gentle_memory_cleanup)


def aggressive_memory_cleanup() -> bool:
    """The gentle tier, and every idle page of every ullage pool."""
    return _clean(_native.aggressive_memory_cleanup)


def emergency_memory_cleanup() -> bool:
    """All that the other tiers do, whatever fails on the way."""
    return _clean(_native.emergency_memory_cleanup)


def cleanup_gpu_memory() -> None:
    """The gentle tier, on every GPU in use. It loads no driver to look for others."""
    _clean(_native.cleanup_gpu_memory)


def gpu_memory_guard(cleanup_on_success: bool = True, cleanup_on_error: bool = True) -> Scope:
    """A `with` block, or a decorator, that ends with `cleanup_gpu_memory()`.

    An exception passes through unchanged. After an OOM, the locals of the functions that it ended
    are dropped first, so that their tensors can go too.
    """
    if callable(cleanup_on_success):
        raise TypeError("call it, as in @ullage.gpu_memory_guard()")
    return _Guard(cleanup_on_success, cleanup_on_error)


def clean_up_after(error: BaseException) -> None:
    if is_oom(error):
        release_frames(error)
    cleanup_gpu_memory()


class _Guard(Scope):
    def __init__(self, on_success: bool, on_error: bool) -> None:
        self._on_success = on_success
        self._on_error = on_error

    def __enter__(self) -> None:
        return None

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if error is None and self._on_success:
            cleanup_gpu_memory()
        elif error is not None and self._on_error:
            clean_up_after(error)


def _clean(release: Callable[[], bool | None], waits: bool = True) -> bool:
    # Finished copies let go of their arrays first, since those may be the garbage.
    has_worked = _attempt("finish the queued copies", lambda: _in_flight.retire(waits))
    has_worked &= _attempt("collect garbage", gc.collect)
    return bool(release()) and has_worked


def _attempt(step: str, action: Callable[[], object]) -> bool:
    try:
        action()
    except Exception as error:
        logger.error("cleanup could not %s: %s", step, text_of(error))
        return False
    return True

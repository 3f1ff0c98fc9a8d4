"""Tells an OOM from other errors, and takes back what its traceback holds."""

import contextlib
import dis
from collections.abc import Iterator
from types import FrameType, TracebackType

from ullage import _native
from ullage._frameworks import ADAPTERS


def is_oom(error: BaseException | str | bytes) -> bool:
    """Whether an exception or its `__cause__`, or the last failure in a text, is an OOM."""
    if isinstance(error, BaseException):
        return _place_of(error) is not None
    if not isinstance(error, str | bytes):
        raise TypeError(f"is_oom takes an exception or text, not {type(error).__name__}")
    return _find_in(error) is not None


def is_device_oom(error: BaseException) -> bool:
    return _place_of(error) in ("device", "unknown")


def text_of(error: BaseException) -> str:
    try:
        return f"{type(error).__name__}: {error}"
    except Exception:
        # Its own `__str__` is broken, which must not hide it.
        return type(error).__name__


def release_frames(error: BaseException) -> None:
    """Drops the locals of the finished frames that an error passed through. It still prints."""
    for linked in chain_of(error):
        entry = linked.__traceback__
        while entry is not None:
            _release_frame(entry)
            entry = entry.tb_next


def chain_of(error: BaseException) -> Iterator[BaseException]:
    """The error, with its causes, its contexts and the members of its groups."""
    seen: set[int] = set()
    waiting: list[object] = [error]
    while waiting:
        linked = waiting.pop()
        if isinstance(linked, BaseException) and id(linked) not in seen:
            seen.add(id(linked))
            waiting += [linked.__cause__, linked.__context__]
            members = getattr(linked, "exceptions", None)
            waiting += members if isinstance(members, tuple) else ()
            yield linked


def _release_frame(entry: TracebackType) -> None:
    frame = entry.tb_frame
    # A generator that caught the error and went on may be suspended, and clearing would close it.
    if frame.f_lasti != entry.tb_lasti and _is_at_a_yield(frame):
        return
    with contextlib.suppress(RuntimeError):  # It is still running.
        frame.clear()
        # Before Python 3.13, `locals()` leaves a copy that only reading it again refreshes.
        frame.f_locals  # noqa: B018


def _is_at_a_yield(frame: FrameType) -> bool:
    # Instructions take two bytes, and Python 3.10 waits on the one before its `YIELD_FROM`.
    opcodes = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 4 : 2]
    return any(dis.opname[opcode].startswith("YIELD") for opcode in opcodes)


def _find_in(text: str | bytes) -> str | None:
    return _native.find_oom(text.encode(errors="replace") if isinstance(text, str) else text)


def _place_of(error: BaseException) -> str | None:
    """`host`, `device` or `unknown`; or None if neither it nor its causes are an OOM."""
    seen: set[int] = set()
    linked: BaseException | None = error
    while linked is not None and id(linked) not in seen:
        seen.add(id(linked))
        if place := _own_place_of(linked):
            return place
        linked = linked.__cause__
    return None


def _own_place_of(error: BaseException) -> str | None:
    """Where this error alone says that memory ran out. Its words outrank its class."""
    name, _, message = text_of(error).partition(": ")
    if isinstance(error, OSError) and error.filename is not None:
        message = f"[Errno {error.errno}] {error.strerror}"
    place = _find_in(message)
    if place in ("host", "device"):
        return place
    if any(adapter.is_oom(error) for adapter in ADAPTERS):
        return "device"
    if isinstance(error, MemoryError):
        return "host"
    place = place or _find_in(f"{name}: {message}")
    if place != "unattributed":
        return place
    # GPU libraries raise these. A class of its own, as pandas and SQLite have, points to the host.
    return "unknown" if isinstance(error, RuntimeError) or type(error) is Exception else "host"

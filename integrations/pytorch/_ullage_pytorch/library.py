"""The functions of src/adapters/private_api.h."""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Mapping
from ctypes import c_char_p, c_int, c_uint64
from pathlib import Path

FOLDER = Path(__file__).parent.parent
PATH = FOLDER.parent / ("libullage.0.dylib" if os.uname().sysname == "Darwin" else "libullage.so.0")
UNKNOWN = 2**64 - 1

_is_always_heard = False

_SIGNATURES = {
    "set_budget": (None, [c_char_p, c_char_p]),
    "check_budget": (c_char_p, [c_char_p, c_char_p]),
    "bind_bare_budget": (None, []),
    "say": (None, [c_char_p, c_char_p]),
    "run_option": (c_char_p, [c_char_p]),
    "follow_budgets": (None, []),
    "enforce_budgets": (None, []),
    "budget": (c_uint64, [c_char_p, c_uint64]),
    "room": (c_uint64, [c_char_p]),
    "measure": (c_uint64, [c_char_p]),
    "expandable_settings": (c_char_p, []),
    "add_native_gpu": (None, [c_char_p, c_uint64, c_int]),
    "open_gate": (c_int, []),
    "count_segment": (None, [c_int, c_uint64, c_uint64, c_int]),
    "set_reserved": (None, [c_int, c_uint64]),
    "explain": (c_char_p, [c_char_p, c_char_p, c_uint64]),
}


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        # A copy that the program has already loaded comes first, so that both share one pool.
        library = ctypes.CDLL(PATH.name, os.RTLD_NOLOAD)
    except OSError:
        library = ctypes.CDLL(str(PATH))
    for function, (result, arguments) in _SIGNATURES.items():
        getattr(library, f"ullage_private_{function}").restype = result
        getattr(library, f"ullage_private_{function}").argtypes = arguments
    return library


def _encode(text: str) -> bytes:
    return text.encode(errors="backslashreplace").replace(b"\0", b"\\0")


def _decode(text: bytes | None) -> str | None:
    return None if text is None else text.decode(errors="replace")


def set_budgets(budgets: Mapping[str, str]) -> None:
    """Sets them all, or raises `ValueError` and sets none."""
    for device, size in budgets.items():
        if problem := _library().ullage_private_check_budget(_encode(device), _encode(size)):
            raise ValueError(_decode(problem))
    for device, size in sorted(budgets.items()):
        _library().ullage_private_set_budget(_encode(device), _encode(size))


def bind_bare_budget() -> None:
    _library().ullage_private_bind_bare_budget()


def say(topic: str, message: str) -> None:
    """Under `ullage run`, only the first process to speak on a topic is heard, unless it is ""."""
    _library().ullage_private_say(_encode("" if _is_always_heard else topic), _encode(message))


def be_heard() -> None:
    """From now on this process is heard on every topic."""
    global _is_always_heard
    _is_always_heard = True


def run_option(name: str) -> str | None:
    return _decode(_library().ullage_private_run_option(_encode(name)))


def find_allocator() -> object:
    """What the shim is given."""
    return _library().ullage_private_allocator


def follow_budgets() -> None:
    _library().ullage_private_follow_budgets()


def enforce_budgets() -> None:
    _library().ullage_private_enforce_budgets()


def budget(device: str, total: int) -> int | None:
    size: int = _library().ullage_private_budget(_encode(device), total)
    return None if size == UNKNOWN else size


def room(device: str) -> int:
    return int(_library().ullage_private_room(_encode(device)))


def measure(device: str) -> int:
    return int(_library().ullage_private_measure(_encode(device)))


def expandable_settings() -> str:
    return os.fsdecode(_library().ullage_private_expandable_settings())


def add_native_gpu(device: str, total: int, *, is_expandable: bool) -> None:
    _library().ullage_private_add_native_gpu(_encode(device), total, is_expandable)


def open_gate() -> bool:
    return bool(_library().ullage_private_open_gate())


def count_segment(index: int, address: int, size: int, *, is_expandable: bool) -> None:
    _library().ullage_private_count_segment(index, address, size, is_expandable)


def set_reserved(index: int, size: int) -> None:
    _library().ullage_private_set_reserved(index, size)


def explain(device: str, message: str, fraction_limit: int) -> str | None:
    encoded = _encode(device), _encode(message)
    return _decode(_library().ullage_private_explain(*encoded, fraction_limit))

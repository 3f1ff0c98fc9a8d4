"""Sending a CUDA tensor to another process, under ullage's allocator.

CUDA shares only plain allocations, so a storage moves to one when it is first sent, just as a CPU
tensor's moves to shared memory. Unlike that one, it never moves where a write could be lost.
"""

from __future__ import annotations

import concurrent.futures
import contextlib
import functools
import multiprocessing.pool
import multiprocessing.queues
import pickle
import threading
import types
from collections.abc import Callable
from typing import Any

import torch

# Moves a storage if it needs that. With an obstacle, it raises an error that names it instead.
Move = Callable[["torch.UntypedStorage", "str | None"], None]

# These pickle on a thread of their own, while the sender goes on writing to its tensors.
_SEND_LATER = (
    (multiprocessing.queues.Queue, "put"),
    (multiprocessing.queues.JoinableQueue, "put"),
    (multiprocessing.pool.Pool, "apply_async"),
    (multiprocessing.pool.Pool, "_map_async"),
    (multiprocessing.pool.Pool, "imap"),
    (multiprocessing.pool.Pool, "imap_unordered"),
    (concurrent.futures.ProcessPoolExecutor, "submit"),
)


def move_before_sending(move: Move) -> None:
    def make_shareable(storage: torch.UntypedStorage) -> None:
        move(storage, _find_obstacle(storage))

    def move_all_in(sender: object, *arguments: object, **options: object) -> None:
        if torch.cuda.is_initialized() and not isinstance(sender, multiprocessing.pool.ThreadPool):
            for storage in _StorageFinder().find((arguments, options)):
                make_shareable(storage)

    _call_first(torch.UntypedStorage, "_share_cuda_", make_shareable)
    for owner, name in _SEND_LATER:
        _call_first(owner, name, move_all_in)
    _notice_views()


def _call_first(owner: object, name: str, action: Callable[..., None]) -> None:
    setattr(owner, name, _preceded_by(action, getattr(owner, name)))


def _preceded_by(action: Callable[..., None], function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call_both(*arguments: object, **options: object) -> object:
        action(*arguments, **options)
        return function(*arguments, **options)

    return call_both


def _notice_views() -> None:
    """Another library's view of a tensor holds its address, and so would not follow a move."""

    def mark(tensor: torch.Tensor, *_: object, **__: object) -> None:
        if isinstance(tensor, torch.Tensor) and tensor.is_cuda and torch._C._has_storage(tensor):
            vars(tensor.untyped_storage())["_ullage_has_view"] = True

    _call_first(torch.Tensor, "__dlpack__", mark)
    _call_first(torch.utils.dlpack, "to_dlpack", mark)
    _call_first(torch, "to_dlpack", mark)
    tensors: Any = torch.Tensor
    interface = tensors.__cuda_array_interface__
    tensors.__cuda_array_interface__ = interface.getter(_preceded_by(mark, interface.fget))


def _find_obstacle(storage: torch.UntypedStorage) -> str | None:
    if hasattr(storage, "_ullage_has_view"):
        return "another library has a view of it. Send a clone, or make the view after sending it"
    thread = threading.current_thread()
    origin = getattr(getattr(thread, "_target", None), "__module__", None) or ""
    if origin.startswith("multiprocessing."):
        return "this thread cannot tell who is writing to it. Pass a list, and not an iterator"
    return None


class _StorageFinder(pickle.Pickler):
    """Goes through a message as pickling it will, and writes nothing."""

    def __init__(self) -> None:
        nowhere = types.SimpleNamespace(write=lambda _data: None)
        super().__init__(nowhere, protocol=5, buffer_callback=lambda _buffer: None)
        self._found: list[torch.UntypedStorage] = []

    def find(self, message: object) -> list[torch.UntypedStorage]:
        # The real attempt reports what cannot be pickled.
        with contextlib.suppress(Exception):
            self.dump(message)
        return [storage for storage in self._found if storage.is_cuda]

    def reducer_override(self, value: object) -> Any:  # noqa: ANN401
        if isinstance(value, torch.TypedStorage):
            value = value._untyped_storage
        if value is tuple:
            return NotImplemented
        if isinstance(value, torch.UntypedStorage):
            self._found.append(value)
        elif not isinstance(value, type | types.FunctionType):
            # A lock or a callback cannot be pickled here, and must not end the search.
            with contextlib.suppress(Exception):
                if isinstance(parts := value.__reduce_ex__(5), tuple):
                    return (tuple, (), parts[1:3], *parts[3:5])
        return tuple, ()

"""Sending a CUDA tensor to another process, under ullage's allocator.

CUDA shares only plain allocations, so a storage moves to one when it is first sent, just as a CPU
tensor's moves to shared memory.
"""

from __future__ import annotations

import dataclasses
import functools
import multiprocessing.queues
from collections.abc import Callable, Iterator
from typing import Any

import torch


def move_before_sending(make_shareable: Callable[[torch.UntypedStorage], None]) -> None:
    storages: Any = torch.UntypedStorage
    queues: Any = multiprocessing.queues.Queue
    share, put = storages._share_cuda_, queues.put

    def move_and_share(storage: torch.UntypedStorage) -> object:
        make_shareable(storage)
        return share(storage)

    # A queue pickles on a thread of its own, where a move could lose what the sender writes next.
    # That thread also only prints an error, and leaves the receiver waiting.
    @functools.wraps(put)
    def move_and_put(queue: object, obj: object, *arguments: object, **options: object) -> None:
        for tensor in _cuda_tensors_in(obj):
            make_shareable(tensor.untyped_storage())
        put(queue, obj, *arguments, **options)

    storages._share_cuda_, queues.put = move_and_share, move_and_put


def _cuda_tensors_in(message: object) -> Iterator[torch.Tensor]:
    pending, seen = [message], set()
    while pending:
        value = pending.pop()
        if isinstance(value, int | float | str | bytes | type) or id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, torch.Tensor):
            if value.is_cuda and torch._C._has_storage(value):
                yield value
        elif isinstance(value, dict):
            pending += value.values()
        elif isinstance(value, list | tuple):
            pending += value
        elif isinstance(value, torch.nn.Module) or dataclasses.is_dataclass(value):
            pending += getattr(value, "__dict__", {}).values()

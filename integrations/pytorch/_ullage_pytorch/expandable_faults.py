"""Speaks up when a script meets something that PyTorch's expandable segments cannot do.

The script did not ask for them, so nothing else would tell it whose setting is to blame.
"""

from __future__ import annotations

import functools
import threading
from typing import Any

import torch

from . import library

_turned_on = threading.Event()


def watch_mem_pools(cuda: Any) -> None:
    """Call it before CUDA starts, since making a pool may be what starts it."""
    if not hasattr(cuda, "MemPool"):
        return
    initialise = cuda.MemPool.__init__

    @functools.wraps(initialise)
    def initialise_and_warn(pool: object, *arguments: object, **options: object) -> None:
        initialise(pool, *arguments, **options)
        # The two flags follow the allocator.
        has_flag = any(arguments[1:3]) or options.get("use_on_oom") or options.get("no_split")
        if has_flag and _turned_on.is_set():
            _warn_once(
                "mem-pool", "a MemPool's use_on_oom and no_split do nothing", "you need them"
            )

    cuda.MemPool.__init__ = initialise_and_warn


def note_turned_on() -> None:
    _turned_on.set()
    _watch_sharing()
    for name in ("_cuda_emptyCache", "_accelerator_emptyCache"):
        if hasattr(torch._C, name):
            _watch_empty_cache(name)


@functools.cache
def _warn_once(topic: str, what_happened: str, condition: str) -> None:
    library.say(
        topic,
        f"ullage has turned on expandable segments, and {what_happened}. If {condition}, "
        "set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:False",
    )


def _watch_sharing() -> None:
    storage: Any = torch.UntypedStorage
    share = storage._share_cuda_

    def share_and_warn(*arguments: object, **options: object) -> object:
        _warn_once("sharing", "a CUDA tensor is being shared", "the receiver fails in pidfd_getfd")
        return share(*arguments, **options)

    storage._share_cuda_ = share_and_warn


def _watch_empty_cache(name: str) -> None:
    empty_cache = getattr(torch._C, name)

    def empty_cache_or_warn() -> None:
        try:
            empty_cache()
        except RuntimeError:
            _warn_once("empty-cache", "empty_cache failed", "an external stream was destroyed")
            raise

    setattr(torch._C, name, empty_cache_or_warn)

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


def watch_mem_pools(module: object) -> None:
    """Call it before CUDA starts, since making a pool may be what starts it."""
    mem_pool: Any = getattr(module, "MemPool", None)
    if mem_pool is None:
        return
    initialise = mem_pool.__init__

    @functools.wraps(initialise)
    def initialise_and_warn(pool: object, *arguments: object, **options: object) -> None:
        initialise(pool, *arguments, **options)
        # The two flags follow the allocator.
        has_flag = any(arguments[1:3]) or options.get("use_on_oom") or options.get("no_split")
        if has_flag and _turned_on.is_set():
            _warn_once(
                "mem-pool", "a MemPool's use_on_oom and no_split do nothing", "you need them"
            )

    mem_pool.__init__ = initialise_and_warn


def note_turned_on() -> None:
    _turned_on.set()
    _watch_sharing()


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

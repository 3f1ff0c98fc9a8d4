"""Speaks up when a script meets something that PyTorch's expandable segments cannot do.

The script did not ask for them, so nothing else would tell it whose setting is to blame.
"""

from __future__ import annotations

import functools
from typing import Any

import torch

from . import library


def watch() -> None:
    _watch_sharing()
    _watch_mem_pools()
    _watch_empty_cache()


@functools.cache
def _warn_once(topic: str, what_happened: str, symptom: str) -> None:
    library.say(
        topic,
        f"{what_happened}, and ullage has turned on expandable segments. If {symptom}, "
        "set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:False",
    )


def _watch_sharing() -> None:
    storage: Any = torch.UntypedStorage
    share = storage._share_cuda_

    def share_and_warn(*arguments: object, **options: object) -> object:
        _warn_once("sharing", "a CUDA tensor is being shared", "the receiver fails in pidfd_getfd")
        return share(*arguments, **options)

    storage._share_cuda_ = share_and_warn


def _watch_mem_pools() -> None:
    mem_pool: Any = torch.cuda.MemPool
    initialise = mem_pool.__init__

    @functools.wraps(initialise)
    def initialise_and_warn(pool: object, *arguments: object, **options: object) -> None:
        initialise(pool, *arguments, **options)
        # The two flags follow the allocator.
        if any(arguments[1:3]) or options.get("use_on_oom") or options.get("no_split"):
            _warn_once("mem-pool", "a MemPool has use_on_oom or no_split", "it must take effect")

    mem_pool.__init__ = initialise_and_warn


def _watch_empty_cache() -> None:
    bindings: Any = torch._C
    empty_cache = bindings._cuda_emptyCache

    def empty_cache_or_warn() -> None:
        try:
            empty_cache()
        except RuntimeError:
            _warn_once("empty-cache", "empty_cache failed", "an external stream was destroyed")
            raise

    bindings._cuda_emptyCache = empty_cache_or_warn

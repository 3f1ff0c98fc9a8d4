"""The settings of PyTorch's CUDA allocator: the user's, and the one that ullage adds."""

from __future__ import annotations

import contextlib
import os
import re

import torch

from . import expandable_faults, library, releases
from .gpus import Gpus

# Earlier releases cannot combine them with sharing, or with a `MemPool`'s own allocator.
_FIRST_TO_EXPAND_SAFELY = (2, 10)


def in_environment() -> str:
    return os.environ.get("PYTORCH_CUDA_ALLOC_CONF") or os.environ.get("PYTORCH_ALLOC_CONF", "")


def is_caching_off() -> bool:
    return os.environ.get("PYTORCH_NO_CUDA_MEMORY_CACHING", "0") != "0"


def prefer_expandable_segments(gpus: Gpus) -> None:
    """Call it only once CUDA has started, since PyTorch then stops reading its variables."""
    if releases.release_of(torch.__version__) < _FIRST_TO_EXPAND_SAFELY:
        return
    # PyTorch's also need NVML, and fail an assertion without it.
    if not library.has_virtual_memory("cuda:0") or not gpus.count_quietly():
        return
    # This gives only the script's latest call, if it has made any.
    latest = getattr(torch._C, "_accelerator_getAllocatorSettings", in_environment)()
    if re.search(r"expandable_segments\s*:", f"{in_environment()},{latest}"):
        return
    # Each call resets the settings that it does not name.
    merged = f"{latest.strip(', ')},expandable_segments:True".lstrip(",")
    with contextlib.suppress(RuntimeError, ValueError):
        torch._C._accelerator_setAllocatorSettings(merged)
        expandable_faults.note_turned_on()

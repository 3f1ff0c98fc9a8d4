"""The settings of PyTorch's CUDA allocator."""

from __future__ import annotations

import os
from typing import Any

import torch

VARIABLE = "PYTORCH_CUDA_ALLOC_CONF"


def in_environment() -> str:
    return os.environ.get(VARIABLE) or os.environ.get("PYTORCH_ALLOC_CONF", "")


def is_caching_off() -> bool:
    return os.environ.get("PYTORCH_NO_CUDA_MEMORY_CACHING", "0") != "0"


def in_force() -> tuple[str, bool]:
    """The settings that PyTorch read last, and whether expandable segments are on."""
    found = torch.cuda.memory._snapshot().get("allocator_settings", {})
    return found.get(VARIABLE, ""), found.get("expandable_segments", False)


def apply(text: str) -> None:
    bindings: Any = torch._C
    newer = getattr(bindings, "_accelerator_setAllocatorSettings", None)
    (newer or bindings._cuda_cudaCachingAllocator_set_allocator_settings)(text)

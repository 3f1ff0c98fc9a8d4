"""All that differs between the releases of PyTorch. Importing this does not import PyTorch."""

from __future__ import annotations

import enum
import re

# The releases that the shim supports. Before raising the newest, look for new functions in
# PyTorch's `CUDAAllocator`.
OLDEST = (2, 8)
NEWEST = (2, 16)


@enum.unique
class Fact(enum.Enum):
    """Something that is true of PyTorch from one release on."""

    DEVICE_ALLOCATOR = "2.9", "`torch.accelerator` reaches the allocator of any kind of device."
    FRACTION_SETTING = "2.10", "The settings can hold `per_process_memory_fraction`."
    SEGMENT_SIZES = "2.10", "An allocator reports the sizes of its expandable segments."
    INNERMOST_POOL = "2.10", "Of nested `MemPool`s the innermost serves, and not the outermost."
    EXPANDABLE_BESIDE_POOLS = (
        "2.10",
        "A pool may have its own allocator beside expandable segments.",
    )
    NO_SPLIT = "2.10", "A pool can be told never to split a segment."
    USER_METADATA = "2.10", "An entry of the history carries text that the script has set."
    EXPANDABLE_CHECKPOINTS = "2.11", "A pool of expandable segments can return to any checkpoint."
    OPTIONAL_TRACES = "2.11", "A snapshot can leave out the history."
    SKIPPED_ACTIONS = "2.11", "The history can leave out chosen actions."
    SHARED_POOL_ALLOCATOR = "2.11", "A pool shares the ownership of the allocator it is given."
    REVOCABLE_LENDING = "2.11", "A pool's `use_on_oom` can be turned off again."
    CONTEXT_OF_POINTER = "2.12", "An allocator reports the stack that allocated a block."
    EARLY_REJECTION = "2.12", "An observer can hear of a request that a setting rejected."
    CAPTURE_NOTICES = "2.13", "An allocator is told when a graph's capture begins and ends."
    CHOSEN_ADDRESS = "2.13", "An allocator can be asked for a block at a chosen address."
    STATS_BY_POOL = "2.13", "The statistics have each private pool's reserved bytes."
    BLOCK_ANNOTATIONS = "2.14", "A script can attach text to a live block."
    CAPTURE_QUERY = "2.16", "An allocator is asked whether a capture is under way."
    SEGMENT_RESTORING = "2.16", "An allocator can restore another process's expandable segments."

    def __init__(self, since: str, meaning: str) -> None:
        self.since = since
        self.meaning = meaning


def has(fact: Fact, version: str | None = None) -> bool:
    """Whether the fact is true of that version, or else of the PyTorch that this process uses."""
    if version is None:
        import torch

        version = torch.__version__
    return release_of(version) >= release_of(fact.since)


def macros(version: str) -> list[str]:
    """The compiler's options that give each fact to the shim, as 1 or 0."""
    return [f"-DULLAGE_HAS_{fact.name}={has(fact, version):d}" for fact in Fact]


def release_of(version: str) -> tuple[int, int]:
    found = re.match(r"(\d+)\.(\d+)", version)
    return (int(found[1]), int(found[2])) if found else (0, 0)


def is_supported(version: str) -> bool:
    return OLDEST <= release_of(version) <= NEWEST

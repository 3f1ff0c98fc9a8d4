"""What `ullage run` does for PyTorch's GPUs, from inside the process."""

import importlib.machinery
import importlib.util
import operator
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Literal, get_args

import ullage

Allocator = Literal["native", "expandable", "ullage"]


def install(
    budget: str | int | Mapping[str, str | int] | None = None, *, allocator: Allocator | None = None
) -> Allocator:
    """Manages PyTorch's GPU memory in this process, and gives the allocator that is then in place.

    The budget is bytes or text, like `"8GiB"` or `"80%"`. It is for each GPU, and counts the
    context and libraries. A mapping, like `{"cuda:1": "8GiB"}`, names devices. Call it again to
    change the budget; with None, that stays as it was.

    `allocator="expandable"` turns on PyTorch's expandable segments, and `"ullage"` replaces its
    CUDA allocator. Either must come before the first use of a GPU. If it cannot be had, this says
    why and goes on with PyTorch's allocator as it is.
    """
    if allocator not in (None, *get_args(Allocator)):
        raise ValueError(f"allocator must be 'native', 'expandable' or 'ullage', not {allocator!r}")
    by_device = budget if isinstance(budget, Mapping) else {} if budget is None else {"": budget}
    sizes = {str(device): _as_text(size) for device, size in by_device.items()}
    chosen: Allocator = _load_integration().install(sizes, allocator)
    return chosen


def _as_text(size: str | int) -> str:
    return size if isinstance(size, str) else str(operator.index(size))


def _load_integration() -> ModuleType:
    """Under `ullage run` it is already loaded, from beside the library that serves the process."""
    name = "_ullage_pytorch"
    importlib.import_module("torch")
    if name not in sys.modules:
        folder = Path(ullage.library_path()).parent / "ullage"
        spec = importlib.machinery.PathFinder.find_spec(name, [str(folder)])
        if spec is None or spec.loader is None:
            raise ImportError(f"{str(folder / name)!r} is missing; install ullage again")
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]

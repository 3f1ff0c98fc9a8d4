"""Has `mem_get_info` report the budget, since vLLM, Accelerate and others size themselves by it."""

from __future__ import annotations

import functools
import inspect
import traceback
from collections.abc import Callable

import torch

from . import library
from .gpus import Gpus

_AskDriver = Callable[[int], tuple[int, int]]

# As it loads a model, Transformers allocates the device's total less 1.2 GiB at most, and fails if
# that is negative.
_LEAST_TOTAL_FOR_WARM_UP = 1280 * 2**20


def _as_total(budget: int) -> int:
    if budget < _LEAST_TOTAL_FOR_WARM_UP:
        callers = (
            frame.f_code.co_name for frame, _ in traceback.walk_stack(inspect.currentframe())
        )
        if "caching_allocator_warmup" in callers:
            return _LEAST_TOTAL_FOR_WARM_UP
    return budget


def report_budgets(gpus: Gpus, held: Callable[[int], int | None]) -> None:
    """`held` gives what the process holds of a device, or None if it is not managed.

    The bindings are replaced, and not the public functions, which a script may have imported.
    """

    def within_budget(ask_driver: _AskDriver) -> _AskDriver:
        @functools.wraps(ask_driver)
        def memory_info(index: int) -> tuple[int, int]:
            free, total = ask_driver(index)
            budget = library.budget(gpus.name(index), total)
            if budget is None or (ours := held(index)) is None:
                return free, total
            return min(free, max(budget - ours, 0)), min(total, _as_total(budget))

        return memory_info

    for owner, name in (
        (getattr(torch._C, "_cudart", None), "cudaMemGetInfo"),
        (torch._C, "_xpu_getMemoryInfo"),
        (torch._C, "_accelerator_getMemoryInfo"),
    ):
        if hasattr(owner, name):
            setattr(owner, name, within_budget(getattr(owner, name)))

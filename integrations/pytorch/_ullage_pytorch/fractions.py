"""A budget as PyTorch's memory fraction, for the builds whose driver calls we cannot stand before.

Those are ROCm, XPU, MPS, and CUDA with its runtime linked in.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch

from . import library
from .gpus import Gpus

_MPS_MOST_FRACTION = 2.0


def limit_mps() -> None:
    """PyTorch counts all of the process's Metal memory against this."""
    total = torch.mps.recommended_max_memory()
    if (budget := library.budget("metal:0", total)) is not None:
        torch.mps.set_per_process_memory_fraction(min(budget / total, _MPS_MOST_FRACTION))


class FractionLimit:
    """The script's own fraction may lower the budget's, but not lift it."""

    def __init__(self, gpus: Gpus, totals: Sequence[int]) -> None:
        self._gpus = gpus
        self._totals = totals
        self._scripts = [gpus.memory_fraction(index) for index in range(len(totals))]
        self._applied = list(self._scripts)

        setter, getter = (f"_{gpus.prefix}_{verb}MemoryFraction" for verb in ("set", "get"))
        self._set_fraction: Callable[[float, int], None] = getattr(torch._C, setter)
        setattr(torch._C, setter, self._set_scripts_fraction)
        # A script that saves the fraction and restores it must not make the budget its own.
        setattr(torch._C, getter, self._scripts.__getitem__)
        self.apply()

    def apply(self) -> None:
        for index, total in enumerate(self._totals):
            fraction = min(library.room(self._gpus.name(index)) / total, self._scripts[index])
            if fraction != self._applied[index]:
                self._set_fraction(fraction, index)
                self._applied[index] = fraction

    def _set_scripts_fraction(self, fraction: float, index: int) -> None:
        # It checks both arguments.
        self._set_fraction(fraction, index)
        self._scripts[index] = self._applied[index] = fraction
        self.apply()

"""Which kind of GPU this PyTorch was built for. Nothing here starts a driver."""

from __future__ import annotations

import ctypes
import importlib
import warnings
from typing import Any, NamedTuple

import torch


class Gpus(NamedTuple):
    kind: str
    """As in ullage's names for devices."""

    prefix: str
    """As in `torch.cuda` and `torch._C._cuda_init`. ROCm's is "cuda" too."""

    counter: str
    """The function that counts devices through a management library."""

    @classmethod
    def of_this_build(cls) -> Gpus | None:
        if getattr(torch.version, "hip", None):
            return cls("hip", "cuda", "_device_count_amdsmi")
        if torch.version.cuda:
            return cls("cuda", "cuda", "_device_count_nvml")
        if getattr(torch._C, "_has_xpu", False):
            return cls("xpu", "xpu", "_device_count_zes")
        return None

    @property
    def module(self) -> Any:  # noqa: ANN401
        return importlib.import_module(f"torch.{self.prefix}")

    def name(self, index: int) -> str:
        return f"{self.kind}:{index}"

    def memory_fraction(self, index: int) -> float:
        """1 on the releases that cannot tell."""
        read = getattr(torch._C, f"_{self.prefix}_getMemoryFraction", None)
        return read(index) if read else 1.0

    def wait_for_all(self) -> None:
        """Waits for each CUDA device that is in use, unless that would break a graph's capture."""
        if self.kind != "cuda":
            return
        bindings: Any = torch._C
        in_use = list(filter(bindings._cuda_hasPrimaryContext, range(torch.cuda.device_count())))
        is_current_in_use = torch.cuda.current_device() in in_use
        if not (is_current_in_use and torch.cuda.is_current_stream_capturing()):
            for index in in_use:
                torch.cuda.synchronize(index)

    def has_driver(self) -> bool:
        """False only if it surely has none."""
        try:
            return self.kind != "cuda" or bool(ctypes.CDLL("libcuda.so.1"))
        except OSError:
            return False

    def count_quietly(self) -> int | None:
        """None if only starting the driver would tell."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            count: int = getattr(self.module, self.counter, lambda: -1)()
        return count if count >= 0 else None

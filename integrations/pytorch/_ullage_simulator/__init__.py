"""The parts of the simulated GPU that stand between PyTorch's CUDA build and a simulated runtime.

`libraries` builds null versions of NVIDIA's libraries, so that each operator's host code runs and
allocates as it would on a GPU. The layer of values, in `operators`, then computes its results on
the CPU. `null/simulator.h` says what the layer needs of the runtime.
"""

from __future__ import annotations

import os


def start() -> None:
    """PyTorch calls this as it is imported. The rest waits until the program starts CUDA."""
    import torch

    # What the null NVRTC compiles must not reach a cache that a real GPU reads.
    os.environ["USE_PYTORCH_KERNEL_CACHE"] = "0"
    torch.cuda._lazy_call(_install)


def _install() -> None:
    from . import operators

    operators.install()

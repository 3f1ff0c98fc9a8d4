"""PyTorch's expandable segments, for those who ask for them."""

from __future__ import annotations

import functools
import os
import re
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import torch

from . import commands, library, settings
from .errors import UnavailableError
from .gpus import Gpus

_PROBE = """
import ctypes, sys
probe = ctypes.CDLL(sys.argv[1]).ullage_private_probe_expandable
probe.restype = ctypes.c_char_p
sys.stdout.buffer.write(probe() or b"")
"""


def turn_on(gpus: Gpus) -> None:
    """Sets the variable that PyTorch and other libraries read. Raises `UnavailableError`."""
    if gpus.kind != "cuda":
        raise UnavailableError("ullage can try them only on CUDA")
    if gpus.module.is_initialized():
        raise UnavailableError("CUDA has already started; ask before the first use of a GPU")
    if (backend := torch.cuda.get_allocator_backend()) != "native":
        raise UnavailableError(f"another allocator has been chosen ({backend})")
    # In this process, the probe would start CUDA and so break later forks.
    probe = subprocess.run(
        [sys.executable, "-I", "-S", "-c", _PROBE, library.PATH],
        env=commands.environment_outside_run(),
        capture_output=True,
        text=True,
        errors="replace",
    )
    if probe.stdout or probe.returncode != 0:
        raise UnavailableError(probe.stdout or "the process that tries them did not finish")
    os.environ[settings.VARIABLE] = library.expandable_settings()


def begin(gpus: Gpus) -> bool:
    """Call it as CUDA starts. False if the script has turned them off since they were asked for."""
    bindings: Any = torch._C
    latest, is_on = settings.in_force()
    is_asked_for = re.search(r"expandable_segments\s*:\s*True", settings.in_environment())
    if is_asked_for and not is_on and "expandable_segments" not in latest:
        # PyTorch had read its variable before it was set. A call resets what it does not name.
        settings.apply(f"{latest.strip(', ')},expandable_segments:True".lstrip(","))
        is_on = True
    if is_on:
        for name in ("_cuda_emptyCache", "_accelerator_emptyCache"):
            if hasattr(bindings, name):
                setattr(bindings, name, _after_waiting(gpus, getattr(bindings, name)))
    return is_on


def _after_waiting(gpus: Gpus, empty_cache: Callable[[], None]) -> Callable[[], None]:
    """PyTorch unmaps without waiting for a graph's replay or, in some releases, another GPU."""

    @functools.wraps(empty_cache)
    def wait_and_empty_cache() -> None:
        gpus.wait_for_all()
        empty_cache()

    return wait_and_empty_cache

"""Tries a new shim on this machine's GPU, in a process of its own, so that a crash ends no job."""

from __future__ import annotations

import contextlib
import ctypes
import hashlib
import os
import sys
from collections.abc import Callable
from pathlib import Path

import torch

from . import commands, library

_MIB = 2**20
_SCRIPT = """
import pathlib, sys
from _ullage_pytorch import self_test, shim
self_test.check(shim.Shim(pathlib.Path(sys.argv[1])).problem)
"""


def describe_driver() -> str:
    """A short name that changes with the driver. It does not start CUDA."""
    version = ctypes.c_int()
    ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    kernel_module = b""
    with contextlib.suppress(OSError):
        kernel_module = Path("/proc/driver/nvidia/version").read_bytes()
    return f"{version.value}-{hashlib.sha256(kernel_module).hexdigest()[:8]}"


def run(shim: Path, mark: Path) -> None:
    """Creates `mark` if the shim passes."""
    packages = [str(Path(torch.__file__).parent.parent), str(library.FOLDER), *sys.path]
    variables = {
        "PYTHONPATH": os.pathsep.join(filter(None, packages)),
        # The job's own limit could fail it.
        "PYTORCH_ALLOC_CONF": "",
        "PYTORCH_CUDA_ALLOC_CONF": "",
    }
    command = [sys.executable, "-c", _SCRIPT, str(shim)]
    commands.run("testing ullage's allocator on this GPU", command, variables)
    mark.touch()


def check(find_problem: Callable[[], str | None]) -> None:
    torch.cuda.init()
    if problem := find_problem():
        raise RuntimeError(problem)
    for size in (1, 700 * 1024, 9 * _MIB):
        _check_contents(size)
    torch.cuda.empty_cache()
    if torch.cuda.memory_reserved() != 0 or torch.cuda.max_memory_allocated() < 18 * _MIB:
        raise RuntimeError("the allocator's figures are wrong")
    with contextlib.suppress(torch.cuda.OutOfMemoryError):
        torch.empty(2**50, dtype=torch.uint8, device="cuda")
        raise RuntimeError("a petabyte was granted")


def _check_contents(size: int) -> None:
    """They pass through two streams, and outlast the release of their neighbours."""
    pattern = torch.randint(256, (size,), dtype=torch.uint8)
    source = pattern.cuda()
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        copy = source.clone()
    source.record_stream(stream)
    del source
    torch.empty(size, dtype=torch.uint8, device="cuda").zero_()
    torch.cuda.empty_cache()
    stream.synchronize()
    if not torch.equal(copy.cpu(), pattern):
        raise RuntimeError(f"a tensor of {size} bytes did not keep its contents")

"""Puts ullage's allocator in the place of PyTorch's."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
from pathlib import Path

import torch

from . import library, releases, self_test, settings, sharing
from .cache import Cache
from .compiler import Build, Target
from .errors import UnavailableError
from .gpus import Gpus


class Shim:
    def __init__(self, path: Path) -> None:
        try:
            self._library = ctypes.CDLL(str(path))
        except OSError as error:
            # It may have been built for another C++ runtime, or be damaged.
            with contextlib.suppress(OSError):
                path.unlink()
            raise UnavailableError(f"ullage's cannot be loaded: {error}") from error
        self._library.ullage_shim_install.restype = ctypes.c_bool
        self._library.ullage_shim_remove.restype = ctypes.c_bool
        self._library.ullage_shim_problem.restype = ctypes.c_char_p
        self._library.ullage_shim_make_shareable.restype = ctypes.c_char_p
        if not self._library.ullage_shim_install(library.find_allocator()):
            raise UnavailableError(_TOO_LATE)

    @classmethod
    def install(cls, gpus: Gpus) -> Shim:
        """Builds it and tests it, unless that has been done. Raises only `UnavailableError`."""
        _check_it_can_serve(gpus)
        driver = self_test.describe_driver()
        try:
            build = Build(
                Target.of(Path(torch.__file__).parent, torch.__version__, torch.version.cuda or "")
            )
            cache = Cache(build.name)
            path = cache.get("shim.so", build.run)
            cache.get(f"passed-{driver}", lambda mark: self_test.run(path, mark))
        except OSError as error:
            raise UnavailableError(
                f"ullage's cannot be built: {error}. XDG_CACHE_HOME says where it goes"
            ) from error
        shim = cls(path)
        # A script may import these functions by name long before it starts CUDA.
        sharing.move_before_sending(shim._make_shareable)
        return shim

    def remove(self) -> bool:
        """False if CUDA has started."""
        return bool(self._library.ullage_shim_remove())

    def begin(self) -> None:
        """Call it once CUDA has started with this allocator in place."""
        # NCCL would register the pages that a graph's collectives use, and a pause replaces those.
        os.environ.setdefault("NCCL_GRAPH_REGISTER", "0")

    def _make_shareable(self, storage: torch.UntypedStorage, obstacle: str | None) -> None:
        is_out_of_memory = ctypes.c_bool()
        failure = self._library.ullage_shim_make_shareable(
            ctypes.c_void_p(storage._cdata),
            obstacle and obstacle.encode(),
            ctypes.byref(is_out_of_memory),
        )
        if failure is None:
            return
        message = failure.decode(errors="replace")
        if is_out_of_memory:
            raise torch.OutOfMemoryError(
                f"{message} This was the copy that sending a tensor to another process makes. "
                "A tensor that is made inside a `torch.cuda.MemPool()` needs none."
            )
        raise RuntimeError(message)

    def problem(self) -> str | None:
        """Why it is no longer in place, once CUDA has started."""
        if torch.cuda.get_allocator_backend() == "ullage":
            return None
        problem: bytes = self._library.ullage_shim_problem()
        return problem.decode(errors="replace") or "the script has replaced ullage's"


_TOO_LATE = "CUDA has already started; install ullage's before the first use of a GPU"


def _check_it_can_serve(gpus: Gpus) -> None:
    if gpus.kind != "cuda":
        raise UnavailableError("ullage's serves only CUDA, and this PyTorch was not built for it")
    if torch.cuda.is_initialized():
        raise UnavailableError(_TOO_LATE)
    if not releases.is_supported(torch.__version__):
        known = "{}.{} to {}.{}".format(*releases.OLDEST, *releases.NEWEST)
        raise UnavailableError(f"ullage's knows PyTorch {known}, and this is {torch.__version__}")
    if (backend := torch.cuda.get_allocator_backend()) != "native":
        raise UnavailableError(f"another allocator has been chosen ({backend})")
    if settings.is_caching_off():
        raise UnavailableError("PYTORCH_NO_CUDA_MEMORY_CACHING is set")
    if re.search(r"throw_on_cudamalloc_oom\s*:\s*True", settings.in_environment()):
        raise UnavailableError("throw_on_cudamalloc_oom is set, which only that one has")
    if not gpus.has_driver():
        raise UnavailableError("this machine has no CUDA driver")

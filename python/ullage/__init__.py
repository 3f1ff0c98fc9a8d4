"""A memory toolkit for ML and GPU jobs. Importing it loads no framework and touches no device."""

import os

__all__ = ["library_path"]


def library_path() -> str:
    """The path of libullage, for calling its C interface through `ctypes` or `cffi`.

    Under `ullage run` it is the copy that serves the process's tensors, so both share one budget.
    """
    return os.environ.get("ULLAGE_RUN_LIBRARY") or _installed("lib", "libullage.so.0")


def _installed(*parts: str) -> str:
    # pathlib is left alone here: importing it would double the command's start-up time.
    return os.path.join(os.path.dirname(__file__), *parts)  # noqa: PTH118, PTH120

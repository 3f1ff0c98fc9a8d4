"""Runs a slow command, and shows that it is still going."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Mapping, Sequence

from . import library
from .errors import UnavailableError

_SECONDS_BETWEEN_LINES = 10
_MOST_SECONDS = 600


def run(task: str, command: Sequence[str], variables: Mapping[str, str] | None = None) -> None:
    """`task` reads like "building it". Raises `UnavailableError`, with the most telling line."""
    library.say("", f"{task}; this is done only once")
    start = time.monotonic()
    with subprocess.Popen(
        command,
        env={**environment_outside_run(), **(variables or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        try:
            output = _wait(task, process, start)
        finally:
            process.kill()
    if process.returncode != 0:
        raise UnavailableError(f"{task} failed: {_cause(output, process.returncode)}")


def _wait(task: str, process: subprocess.Popen[bytes], start: float) -> str:
    while (seconds := time.monotonic() - start) < _MOST_SECONDS:
        if seconds >= _SECONDS_BETWEEN_LINES:
            library.say("", f"still {task} ({seconds:.0f} s)")
        try:
            return process.communicate(timeout=_SECONDS_BETWEEN_LINES)[0].decode(errors="replace")
        except subprocess.TimeoutExpired:
            continue
    raise UnavailableError(f"{task} took over {_MOST_SECONDS} s")


def _cause(output: str, status: int) -> str:
    lines = output.strip().splitlines()
    errors = [line for line in lines if "error" in line.lower() and not line.startswith(" ")]
    ending = f"it was ended by signal {-status}" if status < 0 else f"its status was {status}"
    return (errors or lines[-1:] or [ending])[0]


def environment_outside_run() -> dict[str, str]:
    """The command is no part of the job, so it has neither its budget nor a line in its summary."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("ULLAGE_RUN_")}
    preloads = kept.get("LD_PRELOAD", "").split(":")
    kept["LD_PRELOAD"] = ":".join(each for each in preloads if "libullage_hooks" not in each)
    return kept

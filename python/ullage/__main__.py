"""The `ullage` command: hands the process over to the native launcher."""

import os
import signal
import sys
from typing import NoReturn

from ullage import _installed


def _original_environment() -> dict[bytes, bytes]:
    """The environment before Python, which may set LC_CTYPE, changed it. Only Linux keeps it."""
    try:
        with open("/proc/self/environ", "rb") as file:  # noqa: PTH123
            entries = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    except OSError:
        return dict(os.environb)
    return {name: value for name, equals, value in entries if name and equals}


def main() -> NoReturn:
    # Python ignores these, and the job would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = _installed("bin", "ullage")
    # The launcher hands every command but `run` back to this Python.
    environment = {**_original_environment(), b"ULLAGE_FRONT_PYTHON": os.fsencode(sys.executable)}
    try:
        os.execve(program, ["ullage", *sys.argv[1:]], environment)
    except OSError as error:
        sys.exit(f"ullage: cannot run {program!r}: {error.strerror}; install ullage again")


if __name__ == "__main__":
    main()

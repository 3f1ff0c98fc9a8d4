"""Measures the memory that importing libraries takes, which a budget for the host leaves out.

The hooks run this in the middle of an import, in any Python from 3.8. So it imports only what is
built in, and it changes no import.
"""

import posix
import sys

MIB = 2**20


def private_bytes() -> int:
    descriptor = posix.open("/proc/self/statm", posix.O_RDONLY | posix.O_CLOEXEC)
    try:
        _, resident, shared = posix.read(descriptor, 256).split()[:3]
    finally:
        posix.close(descriptor)
    return (int(resident) - int(shared)) * posix.sysconf("SC_PAGESIZE")


def is_inside_library_import() -> bool:
    """Whether the innermost module that is being run is a library's, and not the job's own."""
    frame = sys._getframe(2)
    while frame.f_code.co_name != "<module>" and frame.f_back is not None:
        frame = frame.f_back
    path = frame.f_code.co_filename
    is_installed = "-packages/" in path or "/lib/python3" in path or "/lib64/python3" in path
    is_imported = (
        frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") != "__main__"
    )
    return is_installed and is_imported


class ImportMeter:
    """A finder that finds nothing. Growth between two imports that one library makes is its own."""

    def __init__(self, folder: bytes) -> None:
        self._folder = folder
        self._last = private_bytes()
        self._total = 0
        self._reported = 0

    def find_spec(self, *_arguments: object, **_options: object) -> None:
        try:
            now = private_bytes()
            if is_inside_library_import():
                self._total += now - self._last
            self._last = now
            if self._total >= self._reported + MIB:
                self._report()
        except (OSError, ValueError):
            pass  # The job may be out of descriptors, or may have outlived the run.

    def invalidate_caches(self) -> None:
        pass

    def _report(self) -> None:
        # A nested run's folder is inside the outer one's, and each run reads its own.
        folder = self._folder
        while folder.rpartition(b"/")[2].startswith(b"ullage-run-"):
            path = folder + b"/%d.imports" % posix.getpid()
            descriptor = posix.open(path, posix.O_WRONLY | posix.O_CREAT | posix.O_CLOEXEC, 0o600)
            try:
                posix.write(descriptor, b"%-20d" % self._total)
            finally:
                posix.close(descriptor)
            folder = folder.rpartition(b"/")[0]
        self._reported = self._total


def start() -> None:
    folder = posix.environ.get(b"ULLAGE_RUN_FOLDER")
    if folder and posix.access("/proc/self/statm", posix.R_OK):
        sys.meta_path.insert(0, ImportMeter(folder))


start()

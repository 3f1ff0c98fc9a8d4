"""Measures the process's GPUs now and then, since libraries take memory without telling anyone.

Its thread calls only libullage, and without the GIL, so it cannot deadlock with an allocator that
calls Python.
"""

from __future__ import annotations

import atexit
import os
import threading

from . import library

# Contexts and libraries come at the start. Each measure holds the driver's global lock for some
# milliseconds, in every rank.
_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 4.0


class Watcher:
    def __init__(self) -> None:
        self._owner = os.getpid()
        self._is_stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="ullage-budget", daemon=True)
        self._thread.start()
        atexit.register(self._stop)

    def is_inherited(self) -> bool:
        """Whether this is a fork, which cannot use its parent's driver."""
        return os.getpid() != self._owner

    def _run(self) -> None:
        pause = _FIRST_PAUSE
        while not self._is_stopping.wait(pause):
            library.follow_budgets()
            pause = min(2 * pause, _LONGEST_PAUSE)
        library.follow_budgets()

    def _stop(self) -> None:
        """The thread must not be inside a driver while the process ends."""
        if not self.is_inherited():
            self._is_stopping.set()
            self._thread.join()

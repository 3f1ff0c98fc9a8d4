"""Runs a command on a terminal of its own."""

import os
import pty
import select
import subprocess
import termios
import time


class Terminal:
    def __init__(self, command, *, columns=80, folder=None, **environment):
        self.ours, self.theirs = pty.openpty()
        termios.tcsetwinsize(self.theirs, (24, columns))
        self.settings = termios.tcgetattr(self.theirs)
        self.shown = b""
        usual = {"TERM": "xterm", "LC_ALL": "C.UTF-8", "NO_COLOR": "", "COLUMNS": "", "LINES": ""}
        # Tests that run in the background of a shell ignore Ctrl-C, and would pass that on.
        self.process = subprocess.Popen(
            ["env", "--default-signal=INT", "setsid", "--ctty", *map(str, command)],
            cwd=folder,
            env={**os.environ, **usual, **environment},
            stdin=self.theirs,
            stdout=self.theirs,
            stderr=self.theirs,
        )

    def wait_for(self, text):
        deadline = time.monotonic() + 30
        while text.encode() not in self.shown:
            assert time.monotonic() < deadline, self.shown[-2000:]
            if select.select([self.ours], [], [], 1)[0]:
                self.shown += os.read(self.ours, 65536)

    def __enter__(self):
        return self

    def __exit__(self, *_error):
        self.process.kill()
        self.process.wait()
        os.close(self.ours)
        os.close(self.theirs)

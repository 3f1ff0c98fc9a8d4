"""Runs the command as a user would."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "tests" / "data"
MIB = 2**20
TIMEOUT = 300
IS_LINUX = sys.platform == "linux"


def needs_linux(what):
    """Marks a test, or a module as its `pytestmark`."""
    return pytest.mark.skipif(not IS_LINUX, reason=f"needs Linux, for {what}")


def public_snapshots():
    """The folder of real snapshots from public repositories, which are not ours to keep here."""
    folder = os.environ.get("ULLAGE_PUBLIC_SNAPSHOTS")
    return Path(folder or pytest.skip("ULLAGE_PUBLIC_SNAPSHOTS names no folder of snapshots"))


def skip_unless_linux(what):
    if not IS_LINUX:
        pytest.skip(f"needs Linux, for {what}")


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str
    summary: dict | None

    @property
    def pool(self):
        """The figures of the first process."""
        return self.summary["devices"][0]

    @property
    def result(self):
        return json.loads(self.stdout.splitlines()[-1])


@dataclass
class Runner:
    program: Path
    python: Path
    folder: Path
    timeout: int = TIMEOUT

    def start(self, command, environment=None, **options):
        return subprocess.Popen(
            [str(word) for word in command],
            cwd=self.folder,
            env={**os.environ, **(environment or {})},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="surrogateescape",
            **options,
        )

    def finish(self, process, stdin=""):
        try:
            stdout, stderr = process.communicate(stdin, timeout=self.timeout)
        finally:
            process.kill()
        path = self.folder / "summary.json"
        summary = json.loads(path.read_text()) if path.exists() else None
        path.unlink(missing_ok=True)
        return Outcome(process.returncode, stdout, stderr, summary)

    def call(self, *arguments, stdin="", **options):
        return self.finish(self.start([self.program, *arguments], **options), stdin)

    def under_ullage(self, command, *options):
        skip_unless_linux("a managed `ullage run`")
        return [self.program, "run", "--summary", "summary.json", *options, "--", *command]

    def run(self, command, *options, stdin="", **process_options):
        return self.finish(
            self.start(self.under_ullage(command, *options), **process_options), stdin
        )

    def plain(self, command, **options):
        return self.finish(self.start(command, **options))

    def script(self, source):
        """The command for a script, run by the Python that has PyTorch."""
        path = self.folder / "script.py"
        path.write_text(textwrap.dedent(source))
        return [self.python, path]

    def compile(self, name, source, *flags):
        """Builds C++ with no optimisation, so that each `malloc` in it is really called."""
        path = self.folder / name
        command = ["c++", "-xc++", "-", "-xnone", "-fno-builtin", "-o", path, *flags]
        subprocess.run(command, input=source, text=True, check=True)
        return path


def succeeded(outcome):
    assert outcome.status == 0, outcome.stderr
    return outcome

"""Runs a script in a new Python, which has this one's PyTorch and driver."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from double import Double

ULLAGE = Path(os.environ["ULLAGE_BUILD"], "bin", "ullage")


def under_run(*options):
    """The `launcher` for a script under `ullage run`."""
    return [ULLAGE, "run", *options, "--", sys.executable]


class ScriptRunner:
    def __init__(self, folder):
        self.folder = folder

    def __call__(self, source, *arguments, double=None, environment=None, launcher=None, status=0):
        """Gives the `CompletedProcess`, after checking its exit status unless `status` is None.

        `double` is the double's settings, and with any the test skips on a GPU. `launcher` is the
        words before the script's path, in place of this Python. The script can import this
        folder's modules.
        """
        script = self.folder / "script.py"
        script.write_text(textwrap.dedent(source))
        paths = [os.environ.get("PYTHONPATH"), str(Path(__file__).parent)]
        variables = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, paths))}
        if double is not None:
            if Double.find() is None:
                pytest.skip("it needs the driver's double")
            variables["ULLAGE_CUDA_DOUBLE"] = double
        outcome = subprocess.run(
            [*(launcher or [sys.executable]), script, *arguments],
            cwd=self.folder,
            env=variables | (environment or {}),
            capture_output=True,
            text=True,
        )
        assert status in (None, outcome.returncode), f"{outcome.stdout}\n{outcome.stderr}"
        return outcome

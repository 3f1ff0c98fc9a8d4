"""`ullage watch`."""

import json
import os
import signal
import termios
from pathlib import Path

import pytest

from harness import MIB, needs_linux, succeeded
from terminal import Terminal

pytestmark = needs_linux("a managed `ullage run`")

LEAVE_SCREEN = "\x1b[?1049l"

# It holds 8 MiB on the host and 3 MiB on a GPU, and takes 21 MiB more for each line of input.
JOB = """
    import ctypes, sys, numpy, ullage
    library = ctypes.CDLL(ullage.library_path())
    library.ullage_private_add_native_gpu(b"cuda:0", ctypes.c_uint64(2**33), 0)
    for change, live in ((3, 3), (2, 5), (-2, 3)):
        figures = (4096, change * 2**20, live * 2**20, 6 * 2**20, 0)
        library.ullage_private_note_change(0, *map(ctypes.c_int64, figures))
    held = [numpy.empty(8 * 2**20, "uint8")]
    print("ready", flush=True)
    for line in sys.stdin:
        held.append(numpy.empty(21 * 2**20, "uint8"))
"""


@pytest.fixture
def job(ullage, doubles):
    command = [*ullage.script(JOB), "\x1b[2J\x9bodd"]
    environment = {**doubles(), "RANK": "2", "TMPDIR": str(ullage.folder)}
    process = ullage.start(ullage.under_ullage(command, "--budget", "host=32MiB"), environment)
    assert process.stdout.readline() == "ready\n"
    yield process
    if process.returncode is None:
        ullage.finish(process)


def check_it_ends_tidily(terminal):
    terminal.wait_for(LEAVE_SCREEN)
    assert terminal.process.wait(60) == 0
    assert termios.tcgetattr(terminal.ours) == terminal.settings


def watching(ullage, *arguments, **environment):
    command = [ullage.program, "watch", "--interval", "0.05", *arguments]
    return Terminal(command, **environment)


def test_one_reading_has_each_device_and_each_pool_of_a_job(ullage, job, doubles):
    outcome = succeeded(ullage.call("watch", job.pid, "--json", environment=doubles()))
    reading = json.loads(outcome.stdout)
    devices = {device["name"]: device for device in reading["devices"]}
    assert 0 < devices["host"]["used_bytes"] < devices["host"]["total_bytes"]
    assert "cuda:0" in devices

    [process] = reading["processes"]
    host, gpu = process["devices"]
    assert (process["rank"], process["command"][-1]) == (2, "\x1b[2J\x9bodd")
    assert (host["live_bytes"], host["budget_bytes"]) == (8 * MIB, 32 * MIB)
    figures = [gpu[name] for name in ("name", "live_bytes", "live_peak_bytes", "resident_bytes")]
    assert figures == ["cuda:0", 3 * MIB, 5 * MIB, 6 * MIB]

    # With no pid it finds the job too, though their $TMPDIRs differ.
    text = succeeded(ullage.call("watch")).stdout
    assert f"{process['pid']} (rank 2)" in text and r"\x1b[2J\x9bodd" in text and "\x1b" not in text


def test_watch_follows_a_job_warns_near_its_budget_and_ends_with_it(ullage, job):
    with watching(ullage, job.pid) as terminal:
        terminal.wait_for("8.0 MiB")
        job.stdin.write("\n")
        job.stdin.flush()
        terminal.wait_for("29.0 MiB")
        terminal.wait_for("\x1b[31m")
        ullage.finish(job)
        check_it_ends_tidily(terminal)
        terminal.wait_for(f"process {job.pid} has ended")


@pytest.mark.parametrize("way", ["q", "\x03", signal.SIGTERM])
def test_quitting_restores_the_terminal(ullage, way):
    with watching(ullage, NO_COLOR="1", LC_ALL="C") as terminal:
        terminal.wait_for("q quits")
        if isinstance(way, str):
            os.write(terminal.ours, way.encode())
        else:
            terminal.process.send_signal(way)
        check_it_ends_tidily(terminal)
        assert b"\x1b[0m" not in terminal.shown and terminal.shown.isascii()


def test_suspending_restores_the_terminal_until_it_goes_on(ullage):
    with watching(ullage) as terminal:
        terminal.wait_for("q quits")
        os.write(terminal.ours, b"\x1a")
        terminal.wait_for(LEAVE_SCREEN)
        os.waitid(os.P_PID, terminal.process.pid, os.WSTOPPED)
        assert termios.tcgetattr(terminal.ours) == terminal.settings
        terminal.shown = b""
        terminal.process.send_signal(signal.SIGCONT)
        terminal.wait_for("q quits")
        os.write(terminal.ours, b"q")
        check_it_ends_tidily(terminal)


def test_another_versions_counters_are_named_and_not_read(ullage, job):
    [path] = Path(ullage.folder).glob("ullage-run-*/*.counters")
    with path.open("r+b") as counters:
        counters.write(b"\x63")
    text = succeeded(ullage.call("watch", job.pid)).stdout
    assert "another version of ullage" in text and "cuda:0" not in text.partition("\n\n")[2]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["train.py"], "'train.py' is not a process id"),
        (["12x"], "'12x' is not a process id"),
        (["2147483647"], "there is no process 2147483647"),
        (["1", "2"], "extra argument"),
        (["--interval", "0"], "0 is not a number of seconds"),
        (["--interval=nan"], "nan is not a number of seconds"),
    ],
)
def test_bad_usage_is_explained(ullage, arguments, complaint):
    outcome = ullage.call("watch", *arguments)
    assert outcome.status == 2 and complaint in outcome.stderr

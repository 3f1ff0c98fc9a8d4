"""A signal reaches the job exactly once, however it was sent."""

import os
import pty
import signal
import sys
import time
from pathlib import Path

import pytest

from harness import needs_linux

pytestmark = needs_linux("a managed `ullage run`")

COUNTER = """
import signal, sys, time
seen = []
signal.signal(int(sys.argv[1]), lambda *_: seen.append(1))
print("ready", flush=True)
while not seen:
    time.sleep(0.01)
time.sleep(0.5)
print("seen", len(seen), flush=True)
"""


def start_ready(ullage, command):
    process = ullage.start(ullage.under_ullage(command), preexec_fn=os.setpgrp)
    return process, process.stdout.readline().strip()


def state_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return "gone"


def wait_for_state(pid, *states):
    deadline = time.monotonic() + 20
    while state_of(pid) not in states and time.monotonic() < deadline:
        time.sleep(0.01)
    assert state_of(pid) in states


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP])
def test_a_signal_arrives_once(ullage, send, number):
    process, _ = start_ready(ullage, [sys.executable, "-c", COUNTER, int(number)])
    send(process.pid, number)
    outcome = ullage.finish(process)
    assert (outcome.status, outcome.stdout) == (0, "seen 1\n")


def test_ctrl_c_on_a_terminal_arrives_once(ullage):
    command = [ullage.program, "run", "--", sys.executable, "-c", COUNTER, str(int(signal.SIGINT))]
    pid, terminal = pty.fork()
    if pid == 0:
        os.execv(command[0], command)
    with os.fdopen(terminal, "r+b", buffering=0) as screen:
        assert b"ready" in screen.readline()
        screen.write(b"\x03")
        assert b"seen 1" in screen.readline()
        assert os.waitpid(pid, 0)[1] == 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGSEGV])
def test_a_job_that_a_signal_ends_ends_ullage_the_same_way(ullage, number):
    outcome = ullage.run(["sh", "-c", f"ulimit -c 0; kill -{int(number)} $$"])
    assert outcome.status == -number
    assert (outcome.summary["exit_code"], outcome.summary["signal"]) == (128 + number, number)


def test_killing_ullage_kills_the_job(ullage):
    process, pid = start_ready(ullage, ["sh", "-c", "echo $$; exec sleep 100"])
    process.kill()
    wait_for_state(pid, "Z", "gone")
    ullage.finish(process)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_the_job_stops_and_goes_on_with_ullage(ullage, send):
    process, pid = start_ready(ullage, ["sh", "-c", "echo $$; exec cat"])
    send(process.pid, signal.SIGTSTP)
    wait_for_state(pid, "T")
    wait_for_state(process.pid, "T")
    send(process.pid, signal.SIGCONT)
    assert ullage.finish(process, "still here").stdout == "still here"


def test_the_job_inherits_the_signal_state_that_ullage_got(ullage):
    def unusual_state():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    command = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]
    ours = ullage.run(command, preexec_fn=unusual_state)
    assert (ours.status, ours.stdout) == (0, ullage.plain(command, preexec_fn=unusual_state).stdout)


def test_a_job_that_handles_ctrl_z_does_not_leave_ullage_stopped(ullage):
    process, _ = start_ready(ullage, [sys.executable, "-c", COUNTER, int(signal.SIGTSTP)])
    os.killpg(process.pid, signal.SIGTSTP)
    assert ullage.finish(process).stdout == "seen 1\n"


def test_a_signal_to_the_jobs_parent_reaches_ullages_parent(ullage):
    job = ullage.under_ullage(["sh", "-c", "kill -USR1 $PPID; sleep 0.5; echo survived"])
    outcome = ullage.plain(["sh", "-c", 'trap "echo told" USR1; "$@"; true', "sh", *job])
    assert outcome.stdout == "survived\ntold\n"

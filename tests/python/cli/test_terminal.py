"""What the commands show on a terminal: tables that fit it, and progress."""

import os
import pickle
import signal

import pytest

from harness import needs_linux, succeeded
from recordings import sample_snapshot
from terminal import Terminal

pytestmark = needs_linux("setsid")

HIDE_CURSOR = b"\x1b[?25l"
SHOW_CURSOR = b"\x1b[?25h"


@pytest.fixture
def snapshot(tmp_path):
    path = tmp_path / "[red]job.pickle"
    path.write_bytes(pickle.dumps(sample_snapshot().data()))
    return path


@pytest.mark.parametrize("command", ["replay", "explain"])
def test_tables_and_sentences_fit_a_narrow_terminal_and_lose_no_word(ullage, snapshot, command):
    wide = succeeded(ullage.call(command, snapshot)).stdout
    script = '"$0" "$1" "$2" 2>/dev/null; echo the end'
    with Terminal(["sh", "-c", script, ullage.program, command, snapshot], columns=60) as terminal:
        terminal.wait_for("the end")
    narrow = terminal.shown.decode().partition("the end")[0]

    assert max(map(len, narrow.splitlines())) <= 60 < max(map(len, wide.splitlines()))
    assert sorted(narrow.split()) == sorted(wide.split())


def test_progress_is_shown_on_a_terminal_and_stays_out_of_the_output(ullage, snapshot, tmp_path):
    script = '"$0" replay "$1" --json >out.json; echo the end'
    command = ["sh", "-c", script, ullage.program, snapshot.name]
    with Terminal(command, folder=tmp_path) as terminal:
        terminal.wait_for("the end")
    elsewhere = succeeded(ullage.call("replay", snapshot, "--json"))

    assert b"reading '[red]job.pickle'" in terminal.shown
    assert b"cuda:0: replaying on pytorch-expandable" in terminal.shown and b"67%" in terminal.shown
    assert ((tmp_path / "out.json").read_text(), "") == (elsewhere.stdout, elsewhere.stderr)


def test_an_error_can_be_pasted_with_no_bar_over_it(ullage):
    with Terminal([ullage.program, "explain", "-"]) as terminal:
        os.write(terminal.ours, b"std::bad_alloc\n\x04")
        terminal.wait_for("Out of memory on the host.")
    assert b"reading" not in terminal.shown


def test_ctrl_c_ends_long_work_at_once_and_leaves_the_cursor_shown(ullage):
    with Terminal([ullage.program, "explain", "/dev/urandom"]) as terminal:
        terminal.wait_for("reading '/dev/urandom'")
        os.write(terminal.ours, b"\x03")
        assert terminal.process.wait(30) == -signal.SIGINT
    assert terminal.shown.rfind(SHOW_CURSOR) > terminal.shown.rfind(HIDE_CURSOR)

"""The view of `ullage watch`: its two tables, and the live screen."""

import contextlib
import locale
import os
import select
import signal
import sys
import termios
import time
import tty
from collections import deque
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.live import Live
from rich.text import Text

from ullage import _commands
from ullage._cli.output import Document, size_or, table_lines
from ullage._commands import format_size, printable

_GAUGE_WIDTH = 20
_TREND_LENGTH = 12
_LONGEST_COMMAND = 200
_TIGHT_SHARE = 0.75
_FULL_SHARE = 0.9

# Python writes UTF-8 even in the C locale, where the terminal may not show it.
_HAS_UNICODE = locale.nl_langinfo(locale.CODESET) == "UTF-8"
_EMPTY, _FULL = "░█" if _HAS_UNICODE else ".#"
_LEVELS = "▁▂▃▄▅▆▇█" if _HAS_UNICODE else "_.,-=+*#"

_QUIT_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)

_Row = tuple[list[str], str]
"""A row's cells and its style."""

_console = Console()


def has_screen() -> bool:
    return sys.stdout.isatty() and not _console.is_dumb_terminal


def print_reading(root: int | None) -> None:
    _console.print(*_view([_commands.watch(root)]), sep="\n", soft_wrap=True)


def follow(root: int | None, interval: float) -> None:
    """Redraws the screen until the user quits, or the process `root` ends."""
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    for number in (*_QUIT_SIGNALS, signal.SIGTSTP, signal.SIGWINCH):
        signal.signal(number, lambda _number, _frame: None)
    while _draw_until_stopped(root, interval, signals) == signal.SIGTSTP:
        signal.raise_signal(signal.SIGSTOP)


def _draw_until_stopped(root: int | None, interval: float, signals: int) -> int | None:
    """Gives the signal that stopped it, if one did. The terminal is then as it was found."""
    readings: deque[Document] = deque(maxlen=_TREND_LENGTH)
    due = 0.0
    with _keyboard() as keyboard, Live(console=_console, screen=True, auto_refresh=False) as live:
        while root is None or _commands.is_running(root):
            if time.monotonic() >= due:
                readings.append(_commands.watch(root))
                due = time.monotonic() + interval
            live.update(_screen(_view(readings), f"Every {interval:g} s. q quits."), refresh=True)
            wait = max(due - time.monotonic(), 0)
            for ready in select.select([signals, *keyboard], [], [], wait)[0]:
                event = os.read(ready, 1)
                if ready == signals and event[0] != signal.SIGWINCH:
                    return event[0]
                if ready != signals and event in (b"q", b"Q", b""):
                    return None
    return None


@contextlib.contextmanager
def _keyboard() -> Iterator[list[int]]:
    """Gives the descriptor that keys arrive on as they are pressed, or none."""
    # In the background, touching the terminal's settings would stop the process.
    try:
        is_ours = os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        is_ours = False
    if not is_ours:
        yield []
        return
    settings = termios.tcgetattr(0)
    tty.setcbreak(0)
    try:
        yield [0]
    finally:
        with contextlib.suppress(termios.error):  # The terminal may have hung up.
            termios.tcsetattr(0, termios.TCSANOW, settings)


def _screen(lines: list[Text], footer: str) -> Text:
    """Long lines lose their ends, where the commands are, so that the figures stay whole."""
    room = max(_console.height - 2, 1)
    hidden = f"({len(lines) - room} more)" if len(lines) > room else ""
    return Text("\n", no_wrap=True, overflow="crop").join(
        [*lines[:room], Text(hidden), Text(footer)]
    )


def _view(readings: Sequence[Document]) -> list[Text]:
    """The last reading, with the trends of them all."""
    processes = readings[-1]["processes"]
    devices = [_device_row(device) for device in readings[-1]["devices"]]
    lines = [*_table(["device", "used", "total", "full", "", "model"], "<>>><<", devices), Text()]
    if not processes:
        return [*lines, Text("No job is allocating under `ullage run`.")]
    pools = [_pool_row(each, pool, readings) for each in processes for pool in each["devices"]]
    headings = ["pid", "device", "live", "peak", "reserved", "budget", "OOMs", "trend", "command"]
    errors = [f"{each['pid']}: {printable(each['error'])}" for each in processes if each["error"]]
    return [*lines, *_table(headings, "<<>>>>><<", pools), *map(Text, errors)]


def _table(headings: list[str], alignment: str, rows: list[_Row]) -> list[Text]:
    lines = table_lines([cells for cells, _ in rows], alignment, headings)
    styles = ["" if _console.no_color else "bold", *(style for _, style in rows)]
    return [Text.styled(line, style) for line, style in zip(lines, styles, strict=False)]


def _device_row(device: Document) -> _Row:
    used, total = device["used_bytes"], device["total_bytes"]
    share = _share(used, total)
    gauge = (_FULL * round(share * _GAUGE_WIDTH)).ljust(_GAUGE_WIDTH, _EMPTY)
    fullness = ["-", ""] if used is None else [f"{share:.0%}", gauge]
    cells = [device["name"], size_or("-", used), size_or("-", total), *fullness, device["model"]]
    return cells, _colour(share)


def _pool_row(process: Document, pool: Document, readings: Sequence[Document]) -> _Row:
    history = [
        earlier
        for reading in readings
        for each in reading["processes"]
        for earlier in each["devices"]
        if (each["pid"], earlier["name"]) == (process["pid"], pool["name"])
    ]
    shares = (_share(earlier["live_bytes"], pool["live_peak_bytes"]) for earlier in history)
    trend = "".join(_LEVELS[round(share * (len(_LEVELS) - 1))] for share in shares)
    rank = "" if process["rank"] is None else f" (rank {process['rank']})"
    cells = [
        f"{process['pid']}{rank}",
        pool["name"],
        *(format_size(pool[f"{figure}_bytes"]) for figure in ("live", "live_peak", "resident")),
        size_or("-", pool["budget_bytes"]),
        str(pool["refusals"]),
        trend.rjust(_TREND_LENGTH),
        _short_command(process["command"]),
    ]
    was_just_refused = history[0]["refusals"] < pool["refusals"]
    share = _share(pool["live_bytes"] + pool["_outside_bytes"], pool["budget_bytes"])
    return cells, _colour(1 if was_just_refused else share)


def _short_command(words: list[str]) -> str:
    """Leaves out the program's folder, which would push the script's name off the screen."""
    program, *arguments = words or [""]
    name = program if " " in program else program.rpartition("/")[2]
    return " ".join([name, *arguments]).strip()[:_LONGEST_COMMAND]


def _share(part: int | None, whole: int | None) -> float:
    return min(part / whole, 1) if part and whole else 0


def _colour(share: float) -> str:
    return "red" if share >= _FULL_SHARE else "yellow" if share >= _TIGHT_SHARE else ""

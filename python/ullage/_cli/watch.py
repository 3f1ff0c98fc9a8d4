"""`ullage watch`."""

import click

from ullage import _commands
from ullage._cli.options import json_option
from ullage._cli.output import print_json, say

_SHORTEST_INTERVAL = 0.05
_LONGEST_INTERVAL = 3600


def _running_process(word: str) -> int:
    if not (word.isdecimal() and 0 < int(word) < 2**31):
        raise click.BadParameter(f"'{word}' is not a process id")
    if not _commands.is_running(int(word)):
        raise click.BadParameter(f"there is no process {word}")
    return int(word)


def _check_interval(_context: click.Context, _option: click.Parameter, seconds: float) -> float:
    # click's own range lets NaN through.
    if not _SHORTEST_INTERVAL <= seconds <= _LONGEST_INTERVAL:
        limits = f"from {_SHORTEST_INTERVAL} to {_LONGEST_INTERVAL}"
        raise click.BadParameter(f"{seconds:g} is not a number of seconds {limits}")
    return seconds


@click.command("watch")
@click.argument("pid", type=_running_process, required=False)
@click.option(
    "--interval",
    default=1.0,
    metavar="SECONDS",
    callback=_check_interval,
    help="The time between readings; 1 unless given.",
)
@click.option(
    "--once", is_flag=True, help="Print one reading, as when the output is not a terminal."
)
@json_option
def command(pid: int | None, interval: float, once: bool, as_json: bool) -> None:
    """Follow the devices and the running jobs, live.

    It shows how full each device is, and what each job under `ullage run` holds. With PID, it shows
    only that process and those below it, until it ends.
    """
    if as_json:
        print_json(_commands.watch(pid))
        return

    # Only the view needs rich, which is slow to import.
    from ullage._cli import watch_view

    if once or not watch_view.has_screen():
        watch_view.print_reading(pid)
        return
    watch_view.follow(pid, interval)
    if pid and not _commands.is_running(pid):
        say(f"process {pid} has ended")

"""Gets a notebook's memory back after an error, and says what still holds the rest."""

import sys
from dataclasses import dataclass
from typing import Any

from ullage import _native
from ullage._cleanup import emergency_memory_cleanup
from ullage._holders import Holder, find_holders, ipython_shell, variables_seen_from
from ullage._oom import chain_of, release_frames

_MB = 2**20
_MOST_SHOWN = 10


@dataclass(frozen=True, repr=False)
class Recovery:
    """What `recover` did. It prints as a short report."""

    device: str
    """The current GPU, or `host`."""
    freed_bytes: int
    """How much less the process holds there."""
    holders: list[Holder]
    """The variables that hold 1 MiB or more, or an autograd graph, the largest first."""

    def __repr__(self) -> str:
        freed = f"Freed {self.freed_bytes / _MB:.1f} MiB on {self.device}."
        if not self.holders:
            return f"{freed} No variable holds much."
        lines = [f"{freed} Still held by:"]
        for holder in self.holders[:_MOST_SHOWN]:
            graph = ", and an autograd graph" if holder.holds_graph else ""
            lines.append(
                f"  {holder.name}: {holder.size_bytes / _MB:.1f} MiB on {holder.device}{graph}"
            )
        if len(self.holders) > _MOST_SHOWN:
            lines.append(f"  and {len(self.holders) - _MOST_SHOWN} more, in .holders")
        if any(holder.name.startswith("Out[") for holder in self.holders):
            lines.append("To drop the stored outputs, run `%reset -f out` and then this again.")
        return "\n".join(lines)


def recover() -> Recovery:
    """Frees what the last uncaught error holds, cleans up, and names what still holds memory.

    A notebook or a prompt stores the last traceback, and with it every tensor of the functions that
    failed. This drops it, so `%debug` has nothing to show afterwards. No variable is deleted.
    """
    shell = ipython_shell()
    device = _native.current_gpu() or "host"
    before = _held_on(device)
    _drop_last_error(shell)
    if shell is not None:
        _drop_forgotten_outputs(shell)
    emergency_memory_cleanup()
    freed = max(before - _held_on(device), 0)
    return Recovery(device, freed, find_holders(*variables_seen_from(sys._getframe(1))))


def _held_on(device: str) -> int:
    if device == "host":
        return _native.held_on_host()
    info = _native.get_gpu_memory_info(None, device)
    return 0 if info is None else info.reserved_bytes


def _drop_forgotten_outputs(shell: Any) -> None:  # noqa: ANN401
    """`%reset -f out` leaves the latest three in a record that no variable shows."""
    for name in ("_", "__", "___"):
        if name in shell.user_ns_hidden and shell.user_ns_hidden[name] is not shell.user_ns.get(
            name
        ):
            del shell.user_ns_hidden[name]


def _drop_last_error(shell: Any) -> None:  # noqa: ANN401
    errors = [getattr(sys, "last_exc", None), getattr(sys, "last_value", None)]
    for name in ("last_exc", "last_type", "last_value", "last_traceback"):
        vars(sys).pop(name, None)
    if shell is not None:
        errors.append(getattr(shell.last_execution_result, "error_in_exec", None))
        shell.InteractiveTB.tb = None
    for error in errors:
        if isinstance(error, BaseException):
            release_frames(error)
            for linked in chain_of(error):
                linked.__traceback__ = None

"""Says what a process's memory is for, and what would save some, with nothing recorded."""

import os
import sys
import textwrap
from dataclasses import dataclass

from ullage import _native
from ullage._arguments import DeviceLike, optional_device_name
from ullage._census import Census, DeviceCensus, Role
from ullage._cures import Cure, find_cures
from ullage._holders import Holder, find_holders, stops_for, variables_seen_from

_MB = 2**20
_MOST_HOLDERS_SHOWN = 5
_WIDTH = 100
_UNSEEN = "unseen"


@dataclass(frozen=True, repr=False)
class Explanation:
    """What `explain` found on one device. It prints as a short report."""

    device: str
    parts: dict[str, int]
    """Bytes of `weights`, `gradients`, `optimiser state`, `activations`, `other arrays`, and
    `unseen`: what the allocator has handed out beyond those, such as libraries' workspaces."""
    peak_bytes: int | None
    """The most that the allocator has had live, if there is one to ask."""
    cached_bytes: int | None
    """What the allocator holds beyond what is live."""
    holders: list[Holder]
    """The variables that hold the other arrays, or an autograd graph, the largest first."""
    cures: list[Cure]
    """The largest saving first."""
    _awaits_backward: bool = False

    def __repr__(self) -> str:
        if not any(self.parts.values()) and not self.peak_bytes:
            return f"This process holds no arrays on {self.device}."
        return "\n".join([*self._part_lines(), *self._holder_lines(), *self._cure_lines()])

    def _part_lines(self) -> list[str]:
        live = sum(self.parts.values())
        heading = f"{self.device}: {_in_mib(live)} live"
        if self.peak_bytes is not None and self.cached_bytes is not None:
            heading += f", {_in_mib(self.cached_bytes)} cached, peak {_in_mib(self.peak_bytes)}"
        lines = [heading]
        for name, size in self.parts.items():
            if size > 0:
                lines.append(f"  {name:<16}{_in_mib(size):>12}{size / live:>6.0%}")
        if self.peak_bytes is None and not self._awaits_backward:
            lines.append("To see activations, call this just before backward().")
        return lines

    def _holder_lines(self) -> list[str]:
        lines = ["Other arrays and graphs are held by:"] if self.holders else []
        for holder in self.holders[:_MOST_HOLDERS_SHOWN]:
            held = [_in_mib(holder.size_bytes)] if holder.size_bytes >= _MB else []
            held += ["an autograd graph"] if holder.holds_graph else []
            lines.append(f"  {holder.name}: {', and '.join(held)}")
        return lines

    def _cure_lines(self) -> list[str]:
        lines = ["What each change would save, roughly:"] if self.cures else []
        for cure in self.cures:
            margin = f"{_in_mib(cure.saved_bytes):>13}  "
            indent = " " * len(margin)
            lines += textwrap.wrap(
                cure.advice, _WIDTH, initial_indent=margin, subsequent_indent=indent
            )
        return lines


def explain(device: DeviceLike | None = None) -> Explanation:
    """Sorts this process's arrays by what they are for, and lists the cures that fit.

    It needs no recording and changes nothing. It is at its best in the handler of an OOM, whose
    traceback still holds the failed step. The default device is the one that holds the most,
    preferring any GPU to the host.
    """
    name = optional_device_name(device)
    caller = sys._getframe(1)
    variables, boundaries = variables_seen_from(caller)
    if caller.f_locals is not caller.f_globals:
        variables = {**variables, **caller.f_locals}
    census = Census(variables.values(), stops_for(variables, boundaries))

    name = name or _fullest_device(census)
    held = census.devices.get(name, DeviceCensus())
    parts = {role.value: held.size_of(role) for role in Role}
    peak = cached = None
    parts[_UNSEEN] = 0
    if (figures := _allocator_figures(name)) is not None:
        parts[_UNSEEN] = max(figures.allocated_bytes - sum(parts.values()), 0)
        peak = max(figures.peak_bytes, sum(parts.values()))
        cached = max(figures.reserved_bytes - figures.allocated_bytes, 0)

    holders = find_holders(variables, boundaries, census.is_unexplained)
    holders = [holder for holder in holders if holder.device == name]
    peak_of_arrays = None if peak is None else peak - parts[_UNSEEN]
    cures = find_cures(census, held, peak_of_arrays)
    return Explanation(name, parts, peak, cached, holders, cures, census.awaits_backward)


def _fullest_device(census: Census) -> str:
    sizes = {name: held.size_of(*Role) for name, held in census.devices.items() if held.entries}
    sizes.pop("host", None)
    return max(sizes, key=sizes.__getitem__, default="host")


def _allocator_figures(device: str) -> _native.MemoryInfo | None:
    # Outside `ullage run`, the host's pools know nothing of a framework's arrays.
    if device == "host" and "ULLAGE_RUN_LIBRARY" not in os.environ:
        return None
    return _native.get_gpu_memory_info(None, device)


def _in_mib(size: int) -> str:
    return f"{size / _MB:.1f} MiB"

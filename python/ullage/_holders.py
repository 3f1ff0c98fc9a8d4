"""Finds a notebook's or a script's variables, and the arrays that each keeps alive."""

import gc
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import FrameType, ModuleType
from typing import Any, NamedTuple

from ullage._buffer import TensorBuffer
from ullage._frameworks import ADAPTERS
from ullage._frameworks.adapter import Storage

_LEAST_WORTH_NAMING = 2**20
_MOST_OBJECTS_PER_VARIABLE = 200_000
_PLAIN_TYPES = frozenset({int, float, bool, complex, str, bytes, type(None)})


class Holder(NamedTuple):
    """A variable, and what it reaches on one device. Two variables may hold the same memory."""

    name: str
    device: str
    size_bytes: int
    holds_graph: bool
    """Whether it also keeps an autograd graph, whose saved tensors are not in the size."""


def ipython_shell() -> Any:  # noqa: ANN401
    ipython = sys.modules.get("IPython")
    return None if ipython is None else ipython.get_ipython()


def variables_seen_from(frame: FrameType) -> tuple[dict[str, object], list[object]]:
    """The notebook's variables, or else the frame's globals; and where a search of them stops."""
    shell = ipython_shell()
    if shell is None:
        return frame.f_globals, []
    hidden = shell.user_ns_hidden
    variables = {
        name: value
        for name, value in shell.user_ns.items()
        if name not in hidden or hidden[name] is not value
    }
    outputs = {f"Out[{number}]": value for number, value in shell.user_ns.get("Out", {}).items()}
    return variables | outputs, [shell, shell.user_ns]


def find_holders(
    variables: Mapping[str, object],
    boundaries: Iterable[object] = (),
    counts: Callable[[Storage], bool] | None = None,
) -> list[Holder]:
    stops = stops_for(variables, boundaries)
    holders = []
    for name, value in list(variables.items()):
        by_device = defaultdict(list)
        for storage in filter(counts, storages_reached(value, stops)):
            by_device[storage.device].append(storage)
        for device, storages in by_device.items():
            size = sum({storage.address: storage.size for storage in storages}.values())
            holds_graph = any(storage.holds_graph for storage in storages)
            if size >= _LEAST_WORTH_NAMING or holds_graph:
                holders.append(Holder(name, device, size, holds_graph))
    return sorted(holders, key=lambda holder: -holder.size_bytes)


def stops_for(variables: Mapping[str, object], boundaries: Iterable[object]) -> set[int]:
    """A search stops at `boundaries` and at modules, through which everything can be reached."""
    modules = [module for module in list(sys.modules.values()) if type(module) is ModuleType]
    return {id(stop) for stop in (variables, *boundaries, *map(vars, modules))}


def storages_reached(root: object, stops: set[int]) -> Iterator[Storage]:
    seen = set(stops)
    waiting = deque([root])
    while waiting and len(seen) < _MOST_OBJECTS_PER_VARIABLE:
        # The nearest come first, so that a search that is cut short has found the most likely.
        value = waiting.popleft()
        if id(value) in seen or _is_a_librarys(value):
            continue
        seen.add(id(value))
        storages = storages_of(value)
        if storages is None:
            waiting += (part for part in gc.get_referents(value) if type(part) not in _PLAIN_TYPES)
        else:
            yield from storages


def _is_a_librarys(value: object) -> bool:
    if issubclass(type(value), type):
        return getattr(value, "__module__", None) != "__main__"
    return issubclass(type(value), ModuleType)


def storages_of(value: object) -> list[Storage] | None:
    """None if it is no array."""
    if type(value) is TensorBuffer:
        return [Storage(value.device, value.ptr, value.size)] if value._holds_memory else []
    for adapter in ADAPTERS:
        if adapter.is_array(value):
            try:
                return list(adapter.storages(value))
            except (RuntimeError, TypeError, ValueError):
                # Some kinds of tensor, such as wrappers and lazy ones, show no storage.
                return []
    return None

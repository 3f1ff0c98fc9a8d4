"""Stand-ins for the GPU side of PyTorch. test_frameworks.py checks them against the real one."""

import sys
from collections import defaultdict
from contextlib import nullcontext
from types import SimpleNamespace

from drivers import GIB, no_gpu


class Recorded:
    """Notes each call of a public method, and raises what `failures` holds for it."""

    def __init__(self):
        self._calls = []
        self._failures = defaultdict(list)
        self._hooks = {}

    def __getattribute__(self, name):
        value = super().__getattribute__(name)
        if name.startswith("_") or not callable(value) or isinstance(value, type):
            return value

        def recorded(*args, **kwargs):
            self._calls.append((name, args, kwargs))
            if name in self._hooks:
                self._hooks[name]()
            if self._failures[name] and (failure := self._failures[name].pop(0)):
                raise failure
            return value(*args, **kwargs)

        return recorded


class Event(Recorded):
    made = []  # noqa: RUF012

    def __init__(self, **options):
        super().__init__()
        self._options = options
        self.made.append(self)

    def record(self, *stream):
        pass

    def query(self):
        return False

    def synchronize(self):
        pass

    def elapsed_time(self, end):
        return 1500.0


class OutOfMemoryError(RuntimeError):
    pass


class Gpus(Recorded):
    """`torch.cuda` or `torch.xpu`: two devices of 8 GiB, of which the second is in use."""

    Event = Event
    OutOfMemoryError = OutOfMemoryError

    def __init__(self, available):
        super().__init__()
        self.available = available
        self.total = 8 * GIB
        self.elsewhere = 5 * GIB
        self.allocated = GIB // 4
        self.reserved = GIB
        self.stranded = 0
        self.peak = GIB // 2
        self.properties = {}

    def is_available(self):
        return self.available

    def is_initialized(self):
        return self.available

    def device_count(self):
        return 2 if self.available else 0

    def current_device(self):
        return 1

    def device(self, index):
        return nullcontext()

    def get_device_properties(self, index):
        return SimpleNamespace(total_memory=self.total, **self.properties)

    def mem_get_info(self, index):
        return max(self.total - self.elsewhere - self.reserved * index, 0), self.total

    def memory_allocated(self, index):
        return self.allocated * index

    def memory_reserved(self, index):
        return self.reserved * index

    def max_memory_allocated(self, index):
        return self.peak * index

    def memory_stats(self, index):
        return {"inactive_split_bytes.all.current": self.stranded * index}

    def synchronize(self, index):
        pass

    def empty_cache(self):
        self.reserved = self.allocated

    def current_stream(self, index):
        return f"stream of {index}"


class Mps(Recorded):
    Event = Event

    def __init__(self):
        super().__init__()
        self.total = 2**50
        self.allocated = GIB // 4
        self.reserved = GIB

    def recommended_max_memory(self):
        return self.total

    def current_allocated_memory(self):
        return self.allocated

    def driver_allocated_memory(self):
        return self.reserved

    def synchronize(self):
        pass

    def empty_cache(self):
        self.reserved = self.allocated


class Tensor:
    def __init__(self, kind, values):
        self.device = SimpleNamespace(type=kind)
        self.values = values

    def cpu(self):
        return Tensor("cpu", list(self.values))


KINDS = ["cuda", "rocm", "xpu", "mps"]


def pytorch_with(kind="cuda"):
    """Puts a PyTorch with that kind of GPU in `sys.modules`, and returns `torch.<kind>`."""
    no_gpu()
    torch = sys.modules["torch"] = SimpleNamespace(
        Tensor=Tensor,
        version=SimpleNamespace(hip="7.2" if kind == "rocm" else None),
        cuda=Gpus(kind in ("cuda", "rocm")),
        xpu=Gpus(kind == "xpu"),
        mps=Mps(),
        backends=SimpleNamespace(mps=SimpleNamespace(is_available=lambda: kind == "mps")),
    )
    return torch.cuda if kind == "rocm" else getattr(torch, kind)


def steps(gpus):
    """The calls that did something, in order."""
    return [name for name, _, _ in gpus._calls if name in ("synchronize", "empty_cache")]


def cleanups(gpus):
    return steps(gpus).count("empty_cache")


def fail(gpus, name, *errors):
    gpus._failures[name] += errors

"""PyTorch's own allocators: CUDA and ROCm, which it also calls `cuda`, XPU and MPS."""

# ruff: noqa: ANN401
from collections.abc import Iterator
from typing import Any

from ullage import _native
from ullage._frameworks.adapter import Adapter, Capacity, Holdings, PeakSeen, RunningTimer, Storage

_MPS = "metal:0"


class PyTorch(Adapter):
    module_name = "torch"

    def __init__(self) -> None:
        self._mps_peak = PeakSeen()
        self._own_peaks: dict[str, int] = {}

    def our_kind(self, kind: str) -> str:
        is_rocm = getattr(getattr(self.module, "version", None), "hip", None) is not None
        return {"mps": "metal", "cuda": "hip" if is_rocm else "cuda"}.get(kind, kind)

    def is_on_the_pool(self, device: str) -> bool:
        """Whether its tensors there come from ullage's pool, and so are counted with that."""
        return device.startswith("cuda:") and self._backend() == "ullage"

    def require_the_pool(self, failure: str, *, cure_on_gpu: str) -> None:
        """Raises `Error` if what acts on ullage's pools would silently miss PyTorch's tensors.

        `failure` begins the error, as in "a budget would not bind".
        """
        torch = self.module
        if torch is None:
            return
        if self.is_on_the_pool("cuda:0") and torch.cuda.is_initialized():
            return
        if gpus := self.devices_in_use():
            raise _native.Error(
                f"{failure} PyTorch's tensors on {gpus[0]}, which come from its own allocator. "
                f"{cure_on_gpu}"
            )
        before = _native.host_pool_allocations()
        torch.empty(1, device="cpu")
        if _native.host_pool_allocations() == before and not self.is_on_the_pool("cuda:0"):
            raise _native.Error(
                f"{failure} PyTorch's tensors, which are not in ullage's pool. "
                "Start the program with `ullage run -- python ...`."
            )

    def current_device(self) -> str | None:
        for kind, gpus in self._kinds():
            if gpus.is_available():
                return f"{kind}:{gpus.current_device() if gpus.is_initialized() else 0}"
        return _MPS if self._has_mps() else None

    def devices_in_use(self) -> list[str]:
        devices = [
            f"{kind}:{index}"
            for kind, gpus in self._kinds()
            if gpus.is_initialized()
            for index in range(gpus.device_count())
            if gpus.memory_reserved(index) > 0
        ]
        if self._has_mps() and self._mps_reserved() > 0:
            devices.append(_MPS)
        return devices

    def has_device(self, device: str) -> bool:
        if device == _MPS:
            return self._has_mps()
        return any(
            device == f"{kind}:{index}"
            for kind, gpus in self._kinds()
            if device.startswith(kind) and gpus.is_available()
            for index in range(gpus.device_count())
        )

    def capacity(self, device: str) -> Capacity:
        if device == _MPS:
            return Capacity(self.module.mps.recommended_max_memory(), None, unified=True)
        gpus, index = self._locate(device)
        properties = gpus.get_device_properties(index)
        unified = bool(getattr(properties, "is_integrated", False))
        unified |= _native.is_apu_architecture(getattr(properties, "gcnArchName", ""))
        try:
            free, total = gpus.mem_get_info(index)
        except (AttributeError, RuntimeError):
            if not device.startswith("xpu"):
                raise
            # Older releases, and some of Intel's drivers, cannot tell what is free.
            return Capacity(properties.total_memory, None, unified)
        return Capacity(total, free, unified)

    def holdings(self, device: str) -> Holdings:
        if device == _MPS:
            allocated = self.module.mps.current_allocated_memory()
            return self._mps_peak.holdings(device, allocated, max(allocated, self._mps_reserved()))
        if self.is_on_the_pool(device):
            return Holdings(0, 0, 0, 0)
        gpus, index = self._locate(device)
        allocated = gpus.memory_allocated(index)
        reserved = gpus.memory_reserved(index)
        # The free parts of a segment that is partly in use cannot go back to the driver.
        stranded = gpus.memory_stats(index).get("inactive_split_bytes.all.current", 0)
        releasable = max(reserved - allocated - stranded, 0)
        return Holdings(allocated, reserved, releasable, gpus.max_memory_allocated(index))

    def restart_peak(self, device: str) -> int | None:
        if device == _MPS:
            return None
        gpus, index = self._locate(device)
        if self.is_on_the_pool(device):
            return 0
        has_started = gpus.is_initialized()
        if self._backend() != "cudaMallocAsync":
            live = gpus.memory_allocated(index) if has_started else 0
            seen = _native.restart_native_peak(device.partition(":")[0], index, live)
            if seen is not None:
                return seen
        # PyTorch's own peak belongs to the program, and tells of this stretch only if it rose.
        peak: int = gpus.max_memory_allocated(index) if has_started else 0
        before, self._own_peaks[device] = self._own_peaks.get(device, 0), peak
        return peak if peak > before or peak == 0 else None

    def synchronize(self, device: str) -> None:
        if device == _MPS:
            self.module.mps.synchronize()
            return
        gpus, index = self._locate(device)
        gpus.synchronize(index)

    def release_cache(self, device: str) -> None:
        if device == _MPS:
            self.module.mps.empty_cache()
            return
        gpus, index = self._locate(device)
        # Some releases would otherwise make a context on the current device.
        with gpus.device(index):
            gpus.empty_cache()

    def start_timer(self, device: str) -> RunningTimer:
        if device == _MPS:
            return _EventPair(self.module.mps)
        gpus, index = self._locate(device)
        return _EventPair(gpus, gpus.current_stream(index))

    def is_oom(self, error: BaseException) -> bool:
        # Before 2.4 the class was only in torch.cuda.
        kind = getattr(getattr(self.module, "cuda", None), "OutOfMemoryError", None)
        return isinstance(kind, type) and isinstance(error, kind)

    def is_array(self, value: object) -> bool:
        return self._is_instance(value, "Tensor")

    def storages(self, array: Any) -> Iterator[Storage]:
        if array.is_meta:
            return
        kind = self.our_kind(array.device.type)
        device = "host" if kind == "cpu" else f"{kind}:{array.device.index or 0}"
        for storage in self._storages_under(array):
            yield Storage(device, storage.data_ptr(), storage.nbytes(), array.grad_fn is not None)
        if array.is_leaf and array.grad is not None:
            yield from self.storages(array.grad)

    def _storages_under(self, tensor: Any) -> list[Any]:
        if tensor.layout == self.module.strided:
            return [tensor.untyped_storage()]
        if tensor.is_sparse:
            return [tensor._values().untyped_storage(), tensor._indices().untyped_storage()]
        return [tensor.values().untyped_storage()]

    def _backend(self) -> str | None:
        backend = getattr(getattr(self.module, "_C", None), "_cuda_getAllocatorBackend", None)
        return None if backend is None else str(backend())

    def _kinds(self) -> Iterator[tuple[str, Any]]:
        """The parts of PyTorch that follow the pattern of `torch.cuda`."""
        for kind in ("cuda", "xpu"):
            gpus = getattr(self.module, kind, None)
            if gpus is not None:
                yield self.our_kind(kind), gpus

    def _has_mps(self) -> bool:
        mps = getattr(getattr(self.module, "backends", None), "mps", None)
        return mps is not None and bool(mps.is_available())

    def _mps_reserved(self) -> int:
        # PyTorch gives Metal's figure for the whole process.
        everyones: int = self.module.mps.driver_allocated_memory()
        return everyones - _native.resident_in_pools(_MPS)

    def _locate(self, device: str) -> tuple[Any, int]:
        kind, _, index = device.partition(":")
        return dict(self._kinds())[kind], int(index)


class _EventPair:
    def __init__(self, gpus: Any, *stream: object) -> None:
        self._stream = stream
        self._start = gpus.Event(enable_timing=True)
        self._end = gpus.Event(enable_timing=True)
        self._start.record(*stream)

    def stop(self) -> None:
        self._end.record(*self._stream)

    def is_ready(self) -> bool:
        return bool(self._end.query())

    def seconds(self) -> float:
        self._end.synchronize()
        return float(self._start.elapsed_time(self._end)) / 1000

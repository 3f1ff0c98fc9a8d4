"""Puts a driver's double in its place, before the toolkit looks for one, and steers it."""

import ctypes
import os
from contextlib import contextmanager
from pathlib import Path

import ullage
from harness import IS_LINUX, skip_unless_linux

MIB = 2**20
GIB = 2**30
CUDA_ERROR_UNKNOWN = 999
CUDA_ERROR_ILLEGAL_ADDRESS = 700

_STRING_VIEW = "St17basic_string_viewIcSt11char_traitsIcEE"


def _load(*parts):
    skip_unless_linux("the drivers' doubles")
    return ctypes.CDLL(str(Path(os.environ["ULLAGE_BUILD"], "doubles", *parts)))


class _Double:
    namespace = ""

    def _control(self, name, signature, *arguments):
        """Calls a function of the double's control.hpp."""
        skip_unless_linux("the drivers' doubles")
        scope = f"_ZN6ullage7testing{len(self.namespace)}{self.namespace}"
        function = self.library[f"{scope}{len(name)}{name}E{signature}"]
        function.restype = ctypes.c_uint64
        words = []
        for argument in arguments:
            is_text = isinstance(argument, str)
            words += [len(argument), argument.encode()] if is_text else [argument]
        return function(*(ctypes.c_uint64(w) if isinstance(w, int) else w for w in words))

    def calls(self, function=""):
        return self._control("calls", _STRING_VIEW, function)

    def configure(self, settings):
        self._control("configure", _STRING_VIEW, settings)


class Cuda(_Double):
    """Two devices of 8 GiB, unless the settings say otherwise. Work runs only when waited for."""

    namespace = "cuda_double"
    device = "cuda:0"
    dlpack_kind, dlpack_default_stream = 2, 1
    fill, download, wait = "cuMemsetD8Async", "cuMemcpyDtoHAsync", "cuCtxSynchronize"

    def __init__(self, settings=""):
        os.environ["ULLAGE_CUDA_DOUBLE"] = settings
        self.library = _load("cuda", "libcuda.so.1")
        _load("nvml", "libnvidia-ml.so.1")

    def fail(self, function, error=CUDA_ERROR_UNKNOWN, skip=0, count=1):
        self._control("fail", f"{_STRING_VIEW}14cudaError_enumii", function, error, skip, count)

    def allocations(self):
        return self.calls("cuMemCreate") + self.calls("cuMemAlloc")

    def bytes_in_use(self, index=0):
        return self._control("bytes_in_use", "i", index)

    def contexts_created(self):
        return self._control("contexts_created", "v") & 0xFFFFFFFF

    def pending_work(self, stream=0):
        return self._control("pending_work", "P11CUstream_st", stream)

    def waits(self):
        return sum(self.calls(f"cu{what}Synchronize") for what in ("Ctx", "Stream", "Event"))

    def use(self, index=0):
        """Makes a device current, as the runtime API would."""
        context = ctypes.c_void_p()
        assert self.library.cuInit(0) == 0
        assert self.library.cuDevicePrimaryCtxRetain(ctypes.byref(context), index) == 0
        assert self.library.cuCtxPushCurrent_v2(context) == 0

    def launch(self, address, size, stream=0):
        assert self._control("launch", "P11CUstream_stym", stream, address, size) & 0xFFFFFFFF == 0

    def new_stream(self):
        stream = ctypes.c_void_p()
        non_blocking = 1
        assert self.library.cuStreamCreate(ctypes.byref(stream), non_blocking) == 0
        return stream.value


class Hip:
    """Like `Cuda`, as ROCm 7."""

    device = "hip:0"
    dlpack_kind, dlpack_default_stream = 10, 0
    fill, download, wait = "hipMemsetD8Async", "hipMemcpyDtoHAsync", "hipDeviceSynchronize"

    def __init__(self, settings=""):
        os.environ["ULLAGE_HIP_DOUBLE"] = settings
        self.library = _load("hip7", "libamdhip64.so.7")
        self.library.hip_double_bytes_in_use.restype = ctypes.c_uint64
        hide_cuda()

    def calls(self, function):
        return self.library.hip_double_calls(function.encode())

    def fail(self, function, error=CUDA_ERROR_UNKNOWN, skip=0, count=1):
        self.library.hip_double_fail(function.encode(), error, skip, count)

    def allocations(self):
        return self.calls("hipMemCreate") + self.calls("hipMalloc")

    def bytes_in_use(self, index=0):
        return self.library.hip_double_bytes_in_use(index)

    def pending_work(self):
        return self.library.hip_double_pending_work()

    def waits(self):
        return sum(self.calls(f"hip{what}Synchronize") for what in ("Device", "Stream", "Event"))

    def use(self, index=0):
        assert self.library.hipSetDevice(index) == 0

    def launch(self, address, size, stream=0):
        words = (ctypes.c_uint64(word) for word in (stream, address, size))
        assert self.library.hip_double_launch(*words) == 0

    def new_stream(self):
        stream = ctypes.c_void_p()
        non_blocking = 1
        assert self.library.hipStreamCreateWithFlags(ctypes.byref(stream), non_blocking) == 0
        return stream.value


class Metal(_Double):
    """One Apple GPU with a working set of 8 GiB. Work runs only when waited for.

    On a Mac it is the real one, and tests that steer or inspect it skip.
    """

    namespace = "metal_double"
    device = "metal:0"

    def __init__(self, settings=""):
        if IS_LINUX or settings:
            os.environ["ULLAGE_METAL_DOUBLE"] = settings
            self.library = _load("metal", "libMetalDouble.so")
        os.environ.pop("ULLAGE_BACKENDS", None)
        hide_cuda()

    def allocations(self):
        return self.calls("newBufferWithLength:options:")

    def bytes_in_use(self):
        return self._control("bytes_in_use", "i", 0)

    def pending_work(self):
        return self._control("pending_work", "v")

    def waits(self):
        return self.calls("waitUntilCompleted")

    def use(self):
        """Metal has no current device."""

    def launch(self, address, size):
        """A kernel cannot find a buffer by its address. The fill that zeroed it stands for one."""


class OpenCl(_Double):
    """PoCL, dressed as a GPU with memory of its own."""

    namespace = "opencl_double"
    device = "opencl:0"

    def __init__(self, settings=f"total_bytes={GIB}"):
        os.environ["ULLAGE_OPENCL_DOUBLE"] = f"discrete=1,{settings}"
        self.library = _load("opencl", "libOpenCL.so.1")
        hide_cuda()

    def bytes_in_use(self):
        return self._control("bytes_in_use", "v")


class Host:
    device = "host"

    def __init__(self):
        no_gpu()


def hide_cuda():
    no_device = 100
    if IS_LINUX:
        Cuda(f"init_error={no_device}")


def hide_hip():
    if IS_LINUX:
        Hip("devices=0")


def hide_opencl():
    os.environ["OCL_ICD_VENDORS"] = os.devnull


def no_gpu():
    """Hides this machine's own GPUs, if it has any."""
    hide_cuda()
    hide_hip()
    hide_opencl()
    if not IS_LINUX:
        os.environ["ULLAGE_BACKENDS"] = "host"


CUDA_LIKE = [Cuda, Hip]
WITH_LATE_WORK = [*CUDA_LIKE, Metal]
GPUS = [*WITH_LATE_WORK, OpenCl]
DEVICES = [Host, *GPUS]


def allocate(device, size, **options):
    """A buffer whose memory goes back to the pool as soon as it is dropped."""
    return ullage.GpuMemoryAllocator(device, 0).allocate([size], "uint8", **options)


def read(buffer):
    return bytes(ullage.ensure_cpu_result(buffer))


@contextmanager
def own_pool(device):
    """A pool made through the C interface, with 8 MiB of idle pages."""

    class Options(ctypes.Structure):
        _fields_ = (("struct_size", ctypes.c_size_t), ("device", ctypes.c_char_p))

    ullage.DType  # noqa: B018
    library = ctypes.CDLL(ullage.library_path())
    pool = ctypes.c_void_p()
    options = Options(ctypes.sizeof(Options), device.encode())
    assert library.ullage_pool_create(ctypes.byref(options), ctypes.byref(pool)) == 0
    block = (ctypes.c_uint64 * 8)()
    size = ctypes.c_size_t(8 * MIB)
    assert library.ullage_allocate(pool, size, None, ctypes.c_size_t(0), block) == 0
    assert library.ullage_free(pool, block, None) == 0
    yield
    library.ullage_pool_close(pool)

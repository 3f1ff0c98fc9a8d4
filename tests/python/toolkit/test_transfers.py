"""Copies, and buffers that pass to and from other libraries."""

import ctypes
import gc
import hashlib
import io
import random
import weakref

import pytest

import ullage
from drivers import (
    CUDA_LIKE,
    DEVICES,
    GPUS,
    MIB,
    WITH_LATE_WORK,
    Cuda,
    Hip,
    Metal,
    OpenCl,
    allocate,
    no_gpu,
    read,
)

on_each_device = pytest.mark.parametrize("driver", DEVICES)


class HostData(bytearray):
    """Unlike its base, it can be weakly referenced."""


class Producer:
    """Offers a buffer as another library would, and notes the stream that it is asked for."""

    def __init__(self, buffer):
        self.buffer = buffer
        self.streams = []

    def __dlpack_device__(self):
        return self.buffer.__dlpack_device__()

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        return self.buffer.__dlpack__(stream=stream)


@on_each_device
@pytest.mark.parametrize("size", [1, 4099, 5 * MIB + 3])
def test_b59_b60_bytes_go_round_exactly(driver, size):
    device = driver().device
    data = random.Random(size).randbytes(size)
    first, second, back = allocate(device, size), allocate(device, size + 2), bytearray(size + 3)
    ullage.copy_host_to_device_async(data, first)
    ullage.copy_device_to_device(first, second)
    ullage.copy_device_to_host_async(second, back)
    ullage.synchronize()
    assert back == data + bytes(3) and read(first) == data


@pytest.mark.parametrize("driver", WITH_LATE_WORK)
def test_b59_both_sides_live_until_the_copy_is_done(driver):
    driver = driver()
    buffer, data = allocate(driver.device, 64), HostData(b"x" * 64)
    driver.use()
    for _ in range(500):
        driver.launch(buffer.ptr, buffer.size)
    ullage.copy_host_to_device_async(data, buffer)
    with pytest.raises(BufferError):
        data.clear()
    sides = [weakref.ref(data), weakref.ref(buffer)]
    del data, buffer
    gc.collect()
    assert driver.pending_work() > 0 and None not in [side() for side in sides]
    ullage.synchronize()
    assert [side() for side in sides] == [None, None]


@pytest.mark.parametrize("driver", CUDA_LIKE)
def test_b59_a_buffers_copies_stay_in_order_across_streams(driver):
    """The double fails the test if two pieces of work on the same bytes are left unordered."""
    driver = driver()
    allocator = ullage.GpuMemoryAllocator(driver.device)
    driver.use()
    streams = [None, driver.new_stream(), driver.new_stream()]
    rng = random.Random(59)
    for step in range(60):
        first, second = (allocator.allocate([512], "uint8") for _ in range(2))
        back = bytearray(512)
        ullage.copy_host_to_device_async(bytes([step]) * 512, first, stream=rng.choice(streams))
        ullage.copy_device_to_device(first, second, stream=rng.choice(streams))
        allocator.deallocate(first)
        allocator.allocate([512], "uint8")
        ullage.copy_device_to_host_async(second, back, stream=rng.choice(streams))
        second.synchronize()
        assert back == bytes([step]) * 512


def test_b60_copies_cross_devices_and_drivers():
    OpenCl()
    Hip()
    Metal()
    Cuda().configure("init_error=0")
    names = ["cpu", "cuda:0", "cuda:1", "opencl:0", "hip:1", "metal:0", "hip:0", "cuda:0", "cpu"]
    buffers = [allocate(name, 5) for name in names]
    ullage.copy_host_to_device_async(b"relay", buffers[0])
    while len(buffers) > 1:
        ullage.copy_device_to_device(buffers.pop(0), buffers[0])
    assert bytes(buffers[0]) == b"relay"


@on_each_device
def test_b60_bad_copies_are_rejected_and_empty_ones_ignored(driver):
    allocator = ullage.GpuMemoryAllocator(driver().device)
    short, long, freed = (allocator.allocate([size], "uint8") for size in (4, 5, 5))
    allocator.deallocate(freed)
    ullage.copy_host_to_device_async(b"keep", short)
    for copy, source, destination, words in [
        (ullage.copy_host_to_device_async, b"12345", short, "holds 4 bytes"),
        (ullage.copy_device_to_host_async, long, bytearray(4), "holds 4 bytes"),
        (ullage.copy_device_to_device, long, short, "holds 4 bytes"),
        (ullage.copy_host_to_device_async, b"1", freed, "destination has been freed"),
        (ullage.copy_device_to_host_async, freed, bytearray(5), "source has been freed"),
        (ullage.copy_device_to_device, freed, long, "source has been freed"),
        (ullage.copy_device_to_device, short, freed, "destination has been freed"),
        (ullage.copy_device_to_device, short, short, "overlap"),
        (ullage.copy_device_to_host_async, short, b"fixed", "writable"),
        (ullage.copy_host_to_device_async, memoryview(b"1234")[::2], short, "contiguous"),
    ]:
        with pytest.raises(ValueError, match=words):
            copy(source, destination)
    ullage.copy_host_to_device_async(b"", short)
    ullage.copy_device_to_device(ullage.TensorBuffer(), short)
    ullage.copy_device_to_host_async(ullage.TensorBuffer(), bytearray())
    assert read(short) == b"keep"


def test_b60_host_memory_that_overlaps_the_buffer_is_rejected():
    no_gpu()
    buffer = allocate("cpu", 8)
    with pytest.raises(ValueError, match="overlap"):
        ullage.copy_host_to_device_async(memoryview(buffer)[2:], buffer)
    with pytest.raises(ValueError, match="overlap"):
        ullage.copy_device_to_host_async(buffer, memoryview(buffer))


def test_numpy_shares_a_buffer_that_outlives_its_allocator():
    import numpy

    no_gpu()
    allocator = ullage.GpuMemoryAllocator("cpu")
    buffer = allocator.allocate([2, MIB], numpy.float32)
    shared, viewed = numpy.from_dlpack(buffer), numpy.asarray(buffer)
    assert shared.ctypes.data == viewed.ctypes.data == buffer.ptr
    assert numpy.from_dlpack(buffer, copy=True).ctypes.data != buffer.ptr
    shared[:] = 7
    allocator.deallocate(buffer)
    assert allocator.allocate([2, MIB], "float32").ptr != buffer.ptr
    with pytest.raises(BufferError, match="freed"):
        numpy.from_dlpack(buffer)
    del allocator, buffer, shared
    ullage.aggressive_memory_cleanup()
    assert viewed.shape == (2, MIB) and (viewed == 7).all()
    del viewed
    assert ullage.get_gpu_memory_info(device="cpu")[1] == 0


def test_every_dtype_keeps_its_meaning_both_ways():
    import numpy

    allocator = ullage.GpuMemoryAllocator("cpu")
    for name in ("f8", "i8", "f4", "i4", "u4", "f2", "i1", "u1", "?"):
        buffer = allocator.allocate([], numpy.dtype(name))
        assert numpy.from_dlpack(buffer).dtype == numpy.asarray(buffer).dtype == name
        assert ullage.from_dlpack(numpy.zeros(3, name)).dtype is buffer.dtype
    with pytest.raises(BufferError):
        numpy.asarray(allocator.allocate([1], "bfloat16"))


def test_an_array_is_viewed_and_kept_alive():
    import numpy

    driver = Cuda()
    array = numpy.arange(6, dtype="int32").reshape(2, 3).copy()
    alive = weakref.ref(array)
    view = ullage.from_dlpack(array)
    assert (view.ptr, view.shape, view.device) == (array.ctypes.data, (2, 3), "host")
    on_device = allocate(driver.device, 24)
    del array
    ullage.copy_device_to_device(view, on_device)
    assert read(on_device) == alive().tobytes()
    with pytest.raises(ValueError, match="not allocated here"):
        ullage.GpuMemoryAllocator("cpu").deallocate(view)
    del view
    ullage.synchronize()
    assert alive() is None
    for bad in (numpy.zeros((4, 4)).T, numpy.zeros(4, "int16"), numpy.frombuffer(b"fixed", "u1")):
        with pytest.raises(ValueError, match="the array"):
            ullage.from_dlpack(bad)


@pytest.mark.parametrize("driver", GPUS)
def test_a_gpus_buffer_reaches_numpy_only_as_a_copy(driver):
    import numpy

    buffer = allocate(driver().device, 4)
    ullage.copy_host_to_device_async(b"copy", buffer)
    assert numpy.from_dlpack(buffer, device="cpu").tobytes() == b"copy"
    with pytest.raises(BufferError, match="only as a copy"):
        numpy.from_dlpack(buffer, device="cpu", copy=False)
    for view in (memoryview, numpy.asarray):
        with pytest.raises(BufferError, match="ensure_cpu_result"):
            view(buffer)


@pytest.mark.parametrize("driver", CUDA_LIKE)
def test_dlpack_orders_the_consumers_stream_without_waiting(driver):
    """The double fails the test if the kernels race with the fills before or after them."""
    driver = driver()
    allocator = ullage.GpuMemoryAllocator(driver.device)
    driver.use()
    stream = driver.new_stream()
    for _ in range(20):
        buffer = allocator.allocate([4 * MIB], "uint8")
        assert buffer.__dlpack_device__() == (driver.dlpack_kind, 0)
        waits = driver.waits()
        capsule = buffer.__dlpack__(stream=stream, max_version=(1, 0))
        driver.launch(buffer.ptr, buffer.size, stream)
        del buffer, capsule
        assert driver.waits() == waits
    assert driver.bytes_in_use() < 40 * MIB


@pytest.mark.parametrize("driver", CUDA_LIKE)
def test_a_gpus_array_comes_in_on_the_default_stream(driver):
    driver = driver()
    second = driver.device.replace("0", "1")
    producer = Producer(allocate(second, 4))
    view = ullage.from_dlpack(producer)
    assert (view.ptr, view.device) == (producer.buffer.ptr, second)
    assert producer.streams == [driver.dlpack_default_stream]
    ullage.copy_host_to_device_async(b"mine", view)
    elsewhere = allocate(driver.device, 4)
    ullage.copy_device_to_device(view, elsewhere)
    assert read(producer.buffer) == read(elsewhere) == b"mine"


def test_metals_dlpack_names_the_buffer_and_the_offset():
    class Tensor(ctypes.Structure):
        _fields_ = (
            ("data", ctypes.c_void_p),
            ("device_kind", ctypes.c_int32),
            ("between", ctypes.c_char * 28),
            ("byte_offset", ctypes.c_uint64),
        )

    Metal()
    buffers = [allocate("metal:0", 1024) for _ in range(2)]
    buffer = max(buffers, key=ullage.TensorBuffer.native_offset)
    capsule = buffer.__dlpack__()
    open_capsule = ctypes.pythonapi.PyCapsule_GetPointer
    open_capsule.restype = ctypes.POINTER(Tensor)
    tensor = open_capsule(ctypes.py_object(capsule), b"dltensor").contents
    assert (tensor.data, tensor.device_kind) == (buffer.native_handle(), 8)
    assert tensor.byte_offset == buffer.native_offset() > 0


def test_a_buffer_has_the_cuda_array_interface():
    Cuda()
    allocator = ullage.GpuMemoryAllocator("cuda:0")
    buffer = allocator.allocate([2, 3], "float16")
    assert buffer.__cuda_array_interface__ == {
        "version": 3,
        "shape": (2, 3),
        "strides": None,
        "typestr": "<f2",
        "data": (buffer.ptr, False),
        "stream": 1,
    }
    allocator.deallocate(buffer)
    assert allocator.allocate([2, 3], "float16").ptr != buffer.ptr
    assert not hasattr(buffer, "__cuda_array_interface__")
    assert not hasattr(allocate("cpu", 4), "__cuda_array_interface__")


@pytest.mark.parametrize("driver", GPUS)
def test_b59_a_buffer_that_only_a_copy_keeps_causes_no_oom(driver):
    allocator = ullage.GpuMemoryAllocator(driver().device)
    with ullage.budget("64MiB"):
        for _ in range(10):
            ullage.copy_host_to_device_async(b"x", allocator.allocate([40 * MIB], "uint8"))
        buffer = allocator.allocate([40 * MIB], "uint8")
    ullage.copy_host_to_device_async(b"x", buffer)
    buffer.synchronize()
    del buffer
    ullage.synchronize()
    assert allocator.get_gpu_stats().allocated_bytes == 0


def test_a_buffer_of_any_shape_serves_those_who_want_plain_bytes():
    buffer = ullage.GpuMemoryAllocator("cpu").allocate([2, 3], "float16")
    assert io.BytesIO(b"twelve bytes").readinto(buffer) == 12
    assert hashlib.sha256(buffer).digest() == hashlib.sha256(b"twelve bytes").digest()


def test_records_are_bytes_but_objects_are_not():
    import numpy

    buffer = allocate("cpu", 8)
    ullage.copy_host_to_device_async(numpy.array([(1,), (2,)], [("Offset", "<i4")]), buffer)
    assert buffer.__array__().tolist() == [1, 0, 0, 0, 2, 0, 0, 0]
    with pytest.raises(ValueError, match="Python objects"):
        ullage.copy_host_to_device_async(numpy.array([None]), buffer)

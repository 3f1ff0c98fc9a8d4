"""Copies, which keep both of their ends alive until they have finished."""

import re

from ullage import _in_flight, _native
from ullage._arguments import stream_handle
from ullage._buffer import TensorBuffer, checked_buffer


def copy_host_to_device_async(
    host_data: object, device_buffer: TensorBuffer, *, stream: object = None
) -> None:
    """Queues a copy of all of `host_data`, which must be left alone until it has finished.

    The host's side is anything contiguous that has the buffer protocol or DLPack. Each copy comes
    after the buffer's earlier ones, on whatever stream. A destination that is too short, a freed
    buffer or an overlap raises `ValueError`.
    """
    destination = checked_buffer("device_buffer", device_buffer)
    if isinstance(host_data, TensorBuffer):
        copy_device_to_device(host_data, device_buffer, stream=stream)
        return
    transfer = _native.upload(_host_memory(host_data), destination, stream_handle(stream))
    _in_flight.keep(transfer, host_data, device_buffer)


def copy_device_to_host_async(
    device_buffer: TensorBuffer, host_data: object, *, stream: object = None
) -> None:
    """Queues a copy of the buffer's `nbytes` into `host_data`. Synchronise before reading it."""
    source = checked_buffer("device_buffer", device_buffer)
    if isinstance(host_data, TensorBuffer):
        copy_device_to_device(device_buffer, host_data, stream=stream)
        return
    transfer = _native.download(source, _host_memory(host_data), stream_handle(stream))
    _in_flight.keep(transfer, device_buffer, host_data)


def copy_device_to_device(
    src_buffer: TensorBuffer, dst_buffer: TensorBuffer, *, stream: object = None
) -> None:
    """Queues a copy between any buffers. `stream` is the destination's, unless that is the host."""
    source = checked_buffer("src_buffer", src_buffer)
    destination = checked_buffer("dst_buffer", dst_buffer)
    _in_flight.keep(_native.copy(source, destination, stream_handle(stream)), source, destination)


def synchronize() -> None:
    """Waits for all work on the current GPU and on every other in use. Without one it returns."""
    if _native.current_gpu() is not None:
        _native.synchronize_gpus()
    _in_flight.retire(waits=True)


def _host_memory(host_data: object) -> object:
    try:
        view = memoryview(host_data)  # type: ignore[arg-type]
    except TypeError:
        if not hasattr(host_data, "__dlpack__"):
            raise TypeError(
                f"host_data must be bytes or an array, not a {type(host_data).__name__}"
            ) from None
        return host_data
    if view.nbytes == 0:
        return bytearray()
    if not view.c_contiguous:
        raise ValueError("host_data must be C-contiguous")
    if "O" in re.sub(":[^:]*:", "", view.format):  # Fields' names stand between colons.
        raise ValueError("host_data holds Python objects, which are not bytes to copy")
    return view.cast("B")

"""Memory on several streams. On the double, a race also fails the test as it exits."""

import pytest
import torch

import cuda_runtime
from allocators import but_expandable
from tensors import (
    KIB,
    MIB,
    empty,
    filled,
    holds,
    keep_busy,
    limit_to,
    release_everything,
    statistic,
)

pytestmark = pytest.mark.usefixtures("allocator")
either_size = pytest.mark.parametrize("size", [4 * KIB, 24 * MIB], ids=["small", "large"])


def copy_later(source, stream):
    """The copy is still pending when this returns."""
    with torch.cuda.stream(stream):
        target = empty(source.nbytes)
        keep_busy()
        return target.copy_(source)


def overwrite_free_memory(size):
    return [empty(size).zero_() for _ in range(3)]


@either_size
@pytest.mark.parametrize("readers", [1, 3])
def test_a_recorded_block_is_not_reused_under_pending_work(size, readers):
    source = filled(size, 7)
    streams = [torch.cuda.Stream() for _ in range(readers)]
    copies = [copy_later(source, stream) for stream in streams]
    for stream in streams:
        source.record_stream(stream)
    del source
    overwrite_free_memory(size)
    torch.cuda.synchronize()
    assert all(holds(copy, 7) for copy in copies)


def test_work_queued_after_record_stream_is_covered():
    source, stream = filled(MIB, 7), torch.cuda.Stream()
    source[KIB:].record_stream(stream)
    copy = copy_later(source, stream)
    del source
    overwrite_free_memory(MIB)
    torch.cuda.synchronize()
    assert holds(copy, 7)


def test_a_recorded_block_is_active_until_the_work_ends():
    source, stream = filled(8 * MIB, 7), torch.cuda.Stream()
    _copy = copy_later(source, stream)
    source.record_stream(stream)
    del source
    assert statistic("allocation.all.current") == 1
    assert statistic("active.all.current") == 2
    assert statistic("active_bytes.all.current") >= torch.cuda.memory_allocated() + 8 * MIB
    release_everything()
    assert statistic("active.all.current") == 1
    assert statistic("active_bytes.all.current") == torch.cuda.memory_allocated()


def test_a_recorded_block_is_reused_once_the_work_has_ended():
    stream = torch.cuda.Stream()
    for _ in range(20):
        tensor = empty(40 * MIB)
        tensor.record_stream(stream)
        del tensor
        stream.synchronize()
    assert torch.cuda.max_memory_reserved() < 200 * MIB


def test_a_recorded_block_is_waited_for_before_memory_runs_out():
    limit_to(150 * MIB)
    tensor, stream = empty(100 * MIB), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        keep_busy()
        tensor[:KIB].zero_()
    tensor.record_stream(stream)
    del tensor
    assert holds(empty(100 * MIB).zero_()[:KIB], 0)


def test_empty_cache_does_not_take_a_recorded_block_from_under_its_work():
    source, stream = filled(24 * MIB, 7), torch.cuda.Stream()
    copy = copy_later(source, stream)
    source.record_stream(stream)
    del source
    torch.cuda.empty_cache()
    stream.synchronize()
    assert holds(copy, 7)


def test_recording_memory_that_is_not_the_allocators_does_nothing():
    torch.cuda.init()
    address = cuda_runtime.allocate(KIB)
    storage = torch._C._construct_storage_from_data_pointer(address, torch.device("cuda:0"), KIB)
    empty(0).set_(storage).record_stream(torch.cuda.Stream())
    empty(0).record_stream(torch.cuda.Stream())
    assert statistic("active.all.allocated") == 0


@either_size
def test_a_block_does_not_pass_to_another_stream_under_pending_work(size):
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        copy = copy_later(filled(size, 7), stream)
    overwrite_free_memory(size)
    torch.cuda.synchronize()
    assert holds(copy, 7)


@but_expandable
@pytest.mark.parametrize("is_freed_first", [True, False], ids=["freed-first", "destroyed-first"])
def test_an_external_stream_can_be_destroyed(is_freed_first, allocator):
    torch.cuda.init()
    stream = cuda_runtime.create_stream()
    with torch.cuda.stream(stream):
        tensors = [filled(3 * MIB, 7)]
    if is_freed_first:
        tensors.clear()
    cuda_runtime.destroy_stream(stream)
    tensors.clear()
    assert holds(filled(3 * MIB, 8), 8)
    release_everything()
    assert torch.cuda.memory_reserved() == 0


def test_a_recorded_external_stream_can_be_destroyed_after_the_free():
    source, target = filled(3 * MIB, 7), empty(3 * MIB)
    stream = cuda_runtime.create_stream()
    with torch.cuda.stream(stream):
        keep_busy()
        target.copy_(source)
    source.record_stream(stream)
    del source
    cuda_runtime.destroy_stream(stream)
    overwrite_free_memory(3 * MIB)
    torch.cuda.synchronize()
    assert holds(target, 7)

"""Checkpoints of a graph pool, which torch.compile's "reduce-overhead" mode rests on.

Replaying a graph does not go through the allocator. So before it records the next graph, PyTorch
puts the pool back as it was after the one that it replayed, and frees the outputs that have died.
"""

import pytest
import torch

from allocators import expandable_needs
from facts import Fact
from tensors import KIB, MIB, empty, filled, holds, live_blocks, overlap, release_everything, span

pytestmark = pytest.mark.usefixtures("allocator")
SIZES = (KIB, 700 * KIB, 3 * MIB, 30 * MIB)


class Pool:
    def __init__(self):
        self.id = torch.cuda.graph_pool_handle()
        self._stream = torch.cuda.Stream()
        self._graphs = []

    def record(self, sizes):
        """Records a graph that zeroes its outputs, with free gaps between them."""
        self._graphs.append(torch.cuda.CUDAGraph())
        with torch.cuda.graph(self._graphs[-1], pool=self.id, stream=self._stream):
            tensors = [empty(size).zero_() for size in sizes for _ in range(2)]
        return tensors[1::2]

    def checkpoint(self):
        return torch._C._cuda_getCheckpointState(0, self.id)

    def restore(self, state, stale=(), adopting=()):
        stale = [tensor.untyped_storage()._cdata for tensor in stale]
        adopting = [storage._cdata for storage in adopting]
        torch._C._cuda_setCheckpointPoolState(0, state, stale, adopting)

    def has_live(self, spans):
        return torch._C._cuda_checkPoolLiveAllocations(0, self.id, {each.start for each in spans})

    def live_addresses(self):
        return set(live_blocks(torch.cuda.memory_snapshot(self.id)))


def storage_at(place):
    """A storage that owns nothing, like the outputs of a replay."""
    device = torch.device("cuda:0")
    return torch._C._construct_storage_from_data_pointer(place.start, device, len(place))


def checkpoint_and_drop(pool):
    outputs = pool.record(SIZES)
    return pool.checkpoint(), [span(output) for output in outputs]


def test_live_allocations_are_checked_exactly():
    pool = Pool()
    outputs, outsider = pool.record(SIZES), empty(KIB)
    spans = [span(output) for output in outputs]
    assert pool.has_live(spans)
    assert not pool.has_live(spans[1:])
    assert not pool.has_live([*spans, span(outsider)])
    del outputs[0]
    assert pool.has_live(spans[1:])
    assert not pool.has_live(spans)


def test_restoring_allocates_the_same_blocks_again():
    pool = Pool()
    state, spans = checkpoint_and_drop(pool)
    assert pool.has_live([])
    before = torch.cuda.memory_allocated()
    pool.restore(state)
    assert pool.has_live(spans)
    assert pool.live_addresses() == {each.start for each in spans}
    assert torch.cuda.memory_allocated() >= before + sum(SIZES)
    for each in spans:
        torch._C._cuda_cudaCachingAllocator_raw_delete(each.start)
    assert pool.has_live([])
    assert torch.cuda.memory_allocated() == before


def test_restored_blocks_pass_to_the_storages_that_point_at_them():
    pool = Pool()
    state, spans = checkpoint_and_drop(pool)
    storages = [storage_at(each) for each in spans]
    assert not torch._C._has_Standard_Deleter(storages[0]._cdata)
    pool.restore(state, adopting=storages)
    assert all(torch._C._has_Standard_Deleter(storage._cdata) for storage in storages)
    del storages[0]
    assert pool.has_live(spans[1:])


def test_the_next_recording_keeps_clear_of_restored_blocks():
    pool = Pool()
    state, spans = checkpoint_and_drop(pool)
    pool.restore(state)
    later = pool.record(SIZES * 2)
    assert not any(overlap(span(tensor), each) for tensor in later for each in spans)


@expandable_needs(Fact.EXPANDABLE_CHECKPOINTS)
def test_restoring_frees_what_was_recorded_since():
    pool = Pool()
    state, spans = checkpoint_and_drop(pool)
    stale = pool.record((2 * KIB, 5 * MIB, 90 * MIB))
    pool.restore(state, stale=stale)
    assert pool.has_live(spans)
    del stale
    assert pool.has_live(spans)


@expandable_needs(Fact.EXPANDABLE_CHECKPOINTS)
def test_a_pool_can_go_back_and_forth_between_checkpoints():
    pool = Pool()
    first = checkpoint_and_drop(pool)
    outputs = pool.record((2 * KIB, 5 * MIB, 90 * MIB))
    second = pool.checkpoint(), [span(output) for output in outputs]
    del outputs
    for state, spans in (first, second, second, first):
        pool.restore(state)
        assert pool.has_live(spans)
        for each in spans:
            torch._C._cuda_cudaCachingAllocator_raw_delete(each.start)


def test_restoring_leaves_contents_and_other_pools_alone():
    pool, outsider = Pool(), filled(3 * MIB, 9)
    (output,) = pool.record([3 * MIB])
    output.copy_(outsider)
    state, place = pool.checkpoint(), span(output)
    del output
    release_everything()
    storage = storage_at(place)
    pool.restore(state, adopting=[storage])
    assert holds(empty(0).set_(storage), 9)
    assert outsider.data_ptr() in live_blocks(torch.cuda.memory_snapshot())


def test_a_storage_can_free_its_block_and_keep_its_address():
    pool = Pool()
    (output,) = pool.record([3 * MIB])
    address = output.data_ptr()
    torch._C._free_And_Remove_DeleterFn(output.untyped_storage()._cdata)
    assert output.data_ptr() == address
    assert pool.has_live([])


def test_a_pool_that_does_not_exist_has_no_checkpoint():
    empty(KIB)
    with pytest.raises(RuntimeError, match="pool"):
        torch._C._cuda_getCheckpointState(0, (12345, 0))

"""torch.cuda.MemPool."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.cuda import MemPool, use_mem_pool

import cuda_runtime
from allocators import but_expandable, expandable_needs
from facts import Fact, needs
from python_allocator import PythonAllocator
from tensors import (
    KIB,
    MIB,
    empty,
    filled,
    holds,
    limit_to,
    live_blocks,
    overlap,
    pool_of,
    release_everything,
    span,
    statistic,
)

pytestmark = pytest.mark.usefixtures("allocator")


class Source:
    """A custom allocator, which remembers what it has given out."""

    def __init__(self):
        self.sizes = {}

    def allocate(self, size, _device, _stream):
        address = cuda_runtime.allocate(size)
        self.sizes[address] = size
        return address

    def free(self, address, size, _device, _stream):
        if self.sizes[address] == size:
            del self.sizes[address]
        cuda_runtime.free(address)

    def make_pool(self):
        torch.cuda.init()
        self._allocator = PythonAllocator(self.allocate, self.free)
        return self._allocator.make_pool()

    def gave(self, tensor):
        spans = (range(address, address + size) for address, size in self.sizes.items())
        return any(span(tensor)[0] in each and span(tensor)[-1] in each for each in spans)


def new_pool(**options):
    torch.cuda.init()
    return MemPool(**options)


def test_the_use_count_follows_the_users():
    pool = new_pool()
    assert pool.use_count() == 1
    with use_mem_pool(pool):
        assert pool.use_count() == 2
    assert pool.use_count() == 1


def test_a_pools_snapshot_has_only_its_tensors():
    pool, other = new_pool(), new_pool()
    with use_mem_pool(pool):
        inside = [empty(KIB), empty(3 * MIB)]
    with use_mem_pool(other):
        _elsewhere = empty(KIB)
    outside = empty(KIB)
    assert set(live_blocks(pool.snapshot())) == {tensor.data_ptr() for tensor in inside}
    assert pool_of(outside) == (0, 0)
    assert statistic("allocation.all.current") == 4


@needs(Fact.STATS_BY_POOL)
def test_a_pools_reserved_memory_is_counted():
    pool = new_pool()
    with use_mem_pool(pool):
        _tensor = empty(30 * MIB)
    figures = torch.cuda.memory_stats_as_nested_dict()["reserved_bytes_by_private_pools"]
    reserved = sum(segment["total_size"] for segment in pool.snapshot())
    assert figures[pool.id]["all"]["current"] == reserved >= 30 * MIB


@needs(Fact.INNERMOST_POOL)
def test_the_innermost_pool_serves():
    outer, inner = new_pool(), new_pool()
    with use_mem_pool(outer):
        with use_mem_pool(inner):
            assert pool_of(empty(KIB)) == inner.id
        assert pool_of(empty(KIB)) == outer.id


def test_other_threads_stay_outside_the_pool():
    pool = new_pool()
    with use_mem_pool(pool), ThreadPoolExecutor(1) as thread:
        assert pool_of(thread.submit(empty, KIB).result()) == (0, 0)


def test_a_pool_keeps_its_free_memory_until_it_goes():
    pool = new_pool()
    with use_mem_pool(pool):
        freed = span(empty(100 * MIB))
    assert not overlap(span(empty(100 * MIB)), freed)
    release_everything()
    assert torch.cuda.memory_reserved() >= 100 * MIB
    with use_mem_pool(pool):
        assert overlap(span(empty(100 * MIB)), freed)
    del pool
    assert torch.cuda.memory_reserved() == 0


def test_a_tensor_outlives_its_pool():
    pool = new_pool()
    with use_mem_pool(pool):
        tensor = filled(3 * MIB, 7)
    del pool
    release_everything()
    assert holds(tensor, 7)
    del tensor
    release_everything()
    assert torch.cuda.memory_reserved() == 0


@but_expandable
@pytest.mark.parametrize("use_on_oom", [True, False])
def test_use_on_oom_lends_a_pools_free_memory(use_on_oom):
    limit_to(150 * MIB)
    pool = new_pool(use_on_oom=use_on_oom)
    with use_mem_pool(pool):
        empty(100 * MIB)
    if use_on_oom:
        assert holds(filled(80 * MIB, 7), 7)
    else:
        with pytest.raises(torch.OutOfMemoryError):
            empty(80 * MIB)


@but_expandable
@needs(Fact.NO_SPLIT)
def test_no_split_gives_each_tensor_a_segment():
    pool = new_pool(no_split=True)
    with use_mem_pool(pool):
        _tensors = [empty(3 * MIB) for _ in range(3)]
    assert [len(live_blocks([segment])) for segment in pool.snapshot()] == [1, 1, 1]


def test_a_graph_can_capture_into_a_pool():
    pool, source = new_pool(), filled(MIB, 7)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, pool=pool.id):
        output = source.clone()
    assert pool.use_count() == 2
    assert pool_of(output) == pool.id
    graph.replay()
    assert holds(output, 7)
    del graph
    assert pool.use_count() == 1


@expandable_needs(Fact.EXPANDABLE_BESIDE_POOLS)
def test_a_custom_allocator_supplies_the_pool_and_gets_all_back():
    source = Source()
    pool = source.make_pool()
    with use_mem_pool(pool):
        tensors = [filled(size, 7) for size in (KIB, KIB, 3 * MIB, 30 * MIB)]
    assert all(source.gave(tensor) and holds(tensor, 7) for tensor in tensors)
    assert torch.cuda.memory_reserved() == sum(source.sizes.values())
    assert not source.gave(empty(KIB))
    del tensors, pool
    release_everything()
    assert source.sizes == {}


@expandable_needs(Fact.EXPANDABLE_BESIDE_POOLS)
def test_a_custom_allocator_that_has_nothing_means_out_of_memory():
    source = Source()
    source.allocate = lambda *_: None
    pool = source.make_pool()
    with use_mem_pool(pool), pytest.raises(torch.OutOfMemoryError, match=r"^CUDA out of memory\."):
        empty(MIB)

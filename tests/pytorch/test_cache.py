"""Blocks, their reuse, and giving them back."""

import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from facts import in_both_modules
from tensors import (
    KIB,
    MIB,
    empty,
    filled,
    holds,
    keep_busy,
    overlap,
    release_everything,
    span,
    statistic,
)

pytestmark = pytest.mark.usefixtures("allocator")


def churn(seed, steps):
    """Allocates and frees at random, and checks each tensor's contents before it goes."""
    choices = random.Random(seed)
    live = []
    for _ in range(steps):
        value = choices.randrange(256)
        size = choices.randint(1, choices.choice([KIB, 64 * KIB, 3 * MIB]))
        live.append((filled(size, value), value))
        if len(live) > 8:
            assert holds(*live.pop(choices.randrange(len(live))))
        if choices.random() < 0.05:
            torch.cuda.empty_cache()
    assert all(holds(*each) for each in live)


def test_blocks_are_aligned_and_apart():
    tensors = [empty(size) for size in (1, 511, 513, 70_001, MIB + 1, 21 * MIB + 3) * 3]
    assert all(tensor.data_ptr() % 512 == 0 for tensor in tensors)
    assert not any(overlap(*pair) for pair in itertools.combinations(map(span, tensors), 2))


def test_contents_survive_the_coming_and_going_of_other_tensors():
    churn(seed=1, steps=200)


def test_threads_share_the_allocator():
    def work(seed):
        stream = torch.cuda.Stream() if seed % 2 else torch.cuda.default_stream()
        with torch.cuda.stream(stream):
            churn(seed, steps=60)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
    assert statistic("allocation.all.allocated") == statistic("allocation.all.freed") == 4 * 60
    release_everything()
    assert torch.cuda.memory_reserved() == 0


def test_a_tensor_can_outlive_its_thread_and_be_freed_by_a_new_one():
    with ThreadPoolExecutor(1) as thread:
        tensors = [thread.submit(filled, MIB, 7).result()]
    assert holds(tensors[0], 7)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(tensors.clear).result()
    assert torch.cuda.memory_allocated() == 0


def test_freed_memory_is_used_again():
    empty(64 * MIB)
    reserved = torch.cuda.memory_reserved()
    for _ in range(20):
        empty(64 * MIB)
    assert torch.cuda.max_memory_reserved() == reserved >= 64 * MIB


@in_both_modules
def test_empty_cache_gives_back_only_what_is_free(module):
    kept = filled(3 * MIB, 7)
    empty(200 * MIB)
    module.empty_cache()
    assert 3 * MIB <= torch.cuda.memory_reserved() < 100 * MIB
    assert holds(kept, 7)
    del kept
    module.empty_cache()
    assert torch.cuda.memory_reserved() == 0


def test_empty_cache_reaches_the_driver_and_waits_for_pending_work(double):
    source, target = filled(30 * MIB, 7), torch.empty(30 * MIB, dtype=torch.uint8).pin_memory()
    keep_busy()
    target.copy_(source, non_blocking=True)
    del source
    torch.cuda.empty_cache()
    assert double.bytes_in_use() == 0
    torch.cuda.synchronize()
    assert holds(target, 7)


def test_cache_info_names_a_size_that_can_be_had(probe):
    empty(200 * MIB)
    largest = probe.largest_block()
    assert largest >= 200 * MIB
    empty(largest)
    assert statistic("num_alloc_retries") == 0


def test_a_blocks_base_allocation_covers_it(probe, allocator):
    if allocator == "expandable":
        pytest.skip("PyTorch refuses this for expandable segments")
    for tensor in [empty(size) for size in (KIB, KIB, 3 * MIB, 3 * MIB)]:
        base, size = probe.base_allocation(tensor.data_ptr())
        assert base <= span(tensor).start < span(tensor).stop <= base + size


def test_raw_memory_is_counted_and_kept_from_tensors():
    address = torch.cuda.caching_allocator_alloc(3 * MIB)
    assert statistic("requested_bytes.all.current") == 3 * MIB
    assert not overlap(span(empty(3 * MIB)), range(address, address + 3 * MIB))
    torch.cuda.caching_allocator_delete(address)
    assert torch.cuda.memory_allocated() == 0


def test_raw_memory_belongs_to_the_stream_that_was_named():
    stream = torch.cuda.Stream()
    torch.cuda.caching_allocator_alloc(3 * MIB, stream=stream)
    used = [segment for segment in torch.cuda.memory_snapshot() if segment["allocated_size"]]
    assert [segment["stream"] for segment in used] == [stream.cuda_stream]


def test_raw_memory_of_no_size_is_null():
    assert torch.cuda.caching_allocator_alloc(0) == 0
    torch.cuda.caching_allocator_delete(0)


def test_deleting_what_was_not_allocated_is_refused():
    tensor = empty(MIB)
    with pytest.raises(RuntimeError, match="invalid device pointer"):
        torch.cuda.caching_allocator_delete(tensor.data_ptr() + 512)


def test_nothing_is_cached_while_caching_is_off(double):
    torch.cuda.init()
    torch.cuda.memory.caching_allocator_enable(False)
    tensor = filled(3 * MIB, 7)
    torch.cuda.memory.caching_allocator_enable(True)
    assert holds(tensor, 7)
    del tensor
    assert double.bytes_in_use() == 0

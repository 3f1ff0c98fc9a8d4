"""The allocator's figures, through torch.cuda and torch.accelerator."""

import pytest
import torch

import ullage
from facts import Fact, in_both_modules, needs
from tensors import KIB, MIB, empty, release_everything, statistic

pytestmark = pytest.mark.usefixtures("allocator")
GROUPS = (
    "allocation",
    "allocated_bytes",
    "requested_bytes",
    "active",
    "active_bytes",
    "segment",
    "reserved_bytes",
    "inactive_split",
    "inactive_split_bytes",
)


@in_both_modules
def test_the_figures_follow_a_tensor(module):
    size = 3 * MIB + 1
    tensor = empty(size)
    figures = module.memory_stats()
    allocated = module.memory_allocated()
    assert figures["requested_bytes.all.current"] == size
    assert size <= allocated <= module.memory_reserved()
    assert figures["active_bytes.all.current"] == allocated
    assert figures["allocation.all.current"] == figures["active.all.current"] == 1

    del tensor
    figures = module.memory_stats()
    assert module.memory_allocated() == figures["requested_bytes.all.current"] == 0
    assert figures["active_bytes.all.current"] == 0
    assert module.max_memory_allocated() == figures["allocated_bytes.all.freed"] == allocated
    assert figures["allocation.all.allocated"] == figures["allocation.all.freed"] == 1


@needs(Fact.DEVICE_ALLOCATOR)
def test_both_modules_give_the_same_figures():
    tensors = [empty(size) for size in (100, MIB, 30 * MIB)]
    del tensors[1]
    general = torch.accelerator.memory_stats()
    specific = torch.cuda.memory_stats()
    assert general["allocation.all.current"] == 2
    assert general == {name: specific[name] for name in general}


def test_an_empty_tensor_takes_nothing():
    assert empty(0).data_ptr() == 0
    assert statistic("allocation.all.allocated") == 0


def test_small_and_large_tensors_are_counted_apart():
    _tensors = [empty(size) for size in (KIB, MIB, MIB + 1)]
    assert statistic("allocation.small_pool.current") == 2
    assert statistic("requested_bytes.small_pool.current") == KIB + MIB
    assert statistic("allocation.large_pool.current") == 1
    assert statistic("requested_bytes.large_pool.current") == MIB + 1


@pytest.mark.parametrize("group", GROUPS)
def test_a_group_of_figures_adds_up(group):
    tensors = [empty(size) for size in (100, 700 * KIB, 3 * MIB, 50 * MIB) * 3]
    del tensors[::3]
    torch.cuda.empty_cache()
    figures = torch.cuda.memory_stats_as_nested_dict()[group]
    for pool in figures.values():
        assert 0 <= pool["current"] == pool["allocated"] - pool["freed"] <= pool["peak"]
    parts = figures["small_pool"]["current"] + figures["large_pool"]["current"]
    assert figures["all"]["current"] == parts


@in_both_modules
def test_resetting_the_peaks_brings_them_down_to_the_present(module):
    _kept = empty(2 * MIB)
    empty(200 * MIB)
    module.empty_cache()
    assert module.max_memory_reserved() >= module.max_memory_allocated() >= 202 * MIB

    module.reset_peak_memory_stats()
    assert module.max_memory_allocated() == module.memory_allocated() >= 2 * MIB
    assert module.max_memory_reserved() == module.memory_reserved() < 200 * MIB
    assert statistic("requested_bytes.all.peak") == 2 * MIB
    assert statistic("allocation.all.allocated") == 2


@in_both_modules
def test_resetting_the_totals_leaves_the_present_and_the_peaks(module):
    _kept = empty(2 * MIB)
    empty(8 * MIB)
    before = module.memory_stats()
    module.reset_accumulated_memory_stats()
    for name, value in module.memory_stats().items():
        if name.startswith(GROUPS) and "private_pools" not in name:
            is_total = name.endswith((".allocated", ".freed"))
            assert value == (0 if is_total else before[name]), name


def test_calls_to_the_driver_are_counted():
    empty(100 * MIB)
    assert statistic("num_device_alloc") > 0
    assert statistic("num_device_free") == 0
    release_everything()
    assert statistic("num_device_free") > 0


def test_reserved_memory_is_what_the_driver_has_given(double):
    _tensors = [empty(size) for size in (100, 3 * MIB, 90 * MIB)]
    assert torch.cuda.memory_reserved() == double.bytes_in_use() > 93 * MIB


def test_the_summary_shows_the_figures():
    _tensor = empty(64 * MIB)
    rows = torch.cuda.memory_summary().splitlines()
    assert "65536 KiB" in next(row for row in rows if "Requested memory" in row)


def test_a_device_that_does_not_exist_is_refused():
    torch.cuda.init()
    with pytest.raises((RuntimeError, ValueError)):
        torch.cuda.memory_stats(torch.cuda.device_count())


def test_a_trackers_span_has_its_own_peak_and_leaves_pytorchs_alone():
    tracker = ullage.GPUMemoryTracker("cuda:0")
    with tracker.span("before CUDA starts"):
        empty(200 * MIB)
    with tracker.span("outer"):
        _kept = empty(20 * MIB)
        with tracker.span("inner"):
            empty(40 * MIB)
    assert [span.peak_mb for span in tracker.spans] == [200, 60, 60]
    assert torch.cuda.max_memory_allocated() == 200 * MIB

"""The exception, its observers, and the memory fraction."""

import pytest
import torch

from tensors import (
    GIB,
    MIB,
    empty,
    filled,
    holds,
    keep_busy,
    limit_to,
    release_everything,
    run_out_of_memory,
    statistic,
    total_memory,
)

pytestmark = pytest.mark.usefixtures("allocator")


def test_the_message_begins_as_libraries_expect():
    assert run_out_of_memory().startswith("CUDA out of memory.")


def test_an_absurd_size_is_out_of_memory():
    with pytest.raises(torch.OutOfMemoryError, match=r"^CUDA out of memory\."):
        empty(2**62)


def test_raw_memory_runs_out_with_the_same_error_as_a_tensor():
    with pytest.raises(torch.OutOfMemoryError, match=r"^CUDA out of memory\."):
        torch.cuda.caching_allocator_alloc(total_memory() + GIB)


def test_the_allocator_works_after_running_out():
    kept = filled(3 * MIB, 1)
    allocated = torch.cuda.memory_allocated()
    run_out_of_memory()
    assert torch.cuda.memory_allocated() == allocated
    # A launch would report an error that the failure had left in the runtime.
    keep_busy()
    assert holds(filled(50 * MIB, 2), 2)
    assert holds(kept, 1)


def test_failures_are_counted_until_the_totals_are_reset():
    run_out_of_memory()
    run_out_of_memory()
    assert statistic("num_ooms") == 2
    torch.cuda.reset_accumulated_memory_stats()
    assert statistic("num_ooms") == 0


@pytest.mark.double("total_bytes=1GiB")
def test_a_full_device_fails_and_an_emptied_one_serves_again(double):
    tensors = []
    with pytest.raises(torch.OutOfMemoryError):
        while True:
            tensors.append(empty(40 * MIB))
    assert len(tensors) >= 16
    tensors.clear()
    assert empty(600 * MIB).nbytes == 600 * MIB
    release_everything()
    assert double.bytes_in_use() == 0


def test_each_observer_is_told_and_may_take_a_snapshot():
    told = []

    def observe(device, size, allowed, free):
        told.append((device, size, allowed, free, torch.cuda.memory._snapshot()))

    _kept = empty(MIB)
    torch._C._cuda_attach_out_of_memory_observer(observe)
    torch._C._cuda_attach_out_of_memory_observer(observe)
    empty(MIB)
    assert not told
    run_out_of_memory()
    assert len(told) == 2
    device, size, allowed, free, snapshot = told[0]
    assert device == 0
    assert size >= total_memory() + GIB
    assert 0 < free < allowed <= total_memory()
    assert snapshot["segments"]


def test_the_fraction_is_one_until_it_is_set():
    assert torch.cuda.get_per_process_memory_fraction() == 1.0
    torch.cuda.set_per_process_memory_fraction(0.25)
    assert torch.cuda.get_per_process_memory_fraction() == pytest.approx(0.25)


def test_the_fraction_refuses_what_would_pass_it_until_it_is_raised():
    limit_to(256 * MIB)
    _kept = empty(200 * MIB)
    with pytest.raises(torch.OutOfMemoryError, match=r"^CUDA out of memory\."):
        empty(100 * MIB)
    assert torch.cuda.max_memory_reserved() <= 256 * MIB
    torch.cuda.set_per_process_memory_fraction(1.0)
    assert empty(100 * MIB).nbytes == 100 * MIB


def test_cached_memory_makes_way_under_the_fraction():
    limit_to(256 * MIB)
    with torch.cuda.stream(torch.cuda.Stream()):
        empty(150 * MIB)
    empty(200 * MIB)
    assert torch.cuda.max_memory_reserved() <= 256 * MIB
    assert statistic("num_ooms") == 0


def test_a_fraction_that_is_out_of_range_is_refused():
    torch.cuda.init()
    with pytest.raises((RuntimeError, ValueError), match="fraction"):
        torch._C._cuda_setMemoryFraction(1.5, 0)
    assert torch.cuda.get_per_process_memory_fraction() == 1.0

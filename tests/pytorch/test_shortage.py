"""What ullage's allocator does to the device when memory is short, and when it is not."""

import os

import pytest
import torch

import ullage
from tensors import GIB, MIB, empty, filled, holds, keep_busy, limit_to


def refusal_calls(double, size):
    before = double.calls()
    with pytest.raises(torch.OutOfMemoryError):
        empty(size)
    return double.calls() - before


@pytest.mark.double("")
@pytest.mark.parametrize("card", [80, 24, 8])
@pytest.mark.parametrize("budget", [None, "80%", "200GiB"])
@pytest.mark.parametrize("virtual_memory", [1, 0], ids=["pages", "slabs"])
@pytest.mark.parametrize("idle_streams", [0, 4])
def test_a_request_that_cannot_fit_is_refused_in_few_calls(
    double, card, budget, virtual_memory, idle_streams
):
    double.configure(f"total_bytes={card}GiB,virtual_memory={virtual_memory}")
    ullage.install(budget, allocator="ullage")
    _held = empty(card * GIB // 2)
    for _ in range(idle_streams):
        with torch.cuda.stream(torch.cuda.Stream()):
            empty(256 * MIB)
    peak = double.peak_bytes_in_use()

    calls = refusal_calls(double, card * GIB * 5 // 8)
    print(f"refused in {calls} driver calls")
    assert calls < 50
    assert double.peak_bytes_in_use() == peak


@pytest.mark.double("")
@pytest.mark.parametrize("virtual_memory", [1, 0], ids=["pages", "slabs"])
def test_a_request_that_fits_once_idle_memory_goes_is_granted(double, virtual_memory):
    double.configure(f"virtual_memory={virtual_memory}")
    ullage.install(allocator="ullage")
    kept = filled(MIB, 7)
    for _ in range(3):
        with torch.cuda.stream(torch.cuda.Stream()):
            empty(2 * GIB)
    assert empty(7 * GIB).nbytes == 7 * GIB
    assert holds(kept, 7)


def copy_from_a_dropped_tensor(device="cuda"):
    """Queues a copy from a side stream's tensor and drops that, with no `record_stream`."""
    with torch.cuda.stream(torch.cuda.Stream(0)):
        source = filled(64 * MIB, 7, "cuda:0")
    target = empty(64 * MIB, device)
    keep_busy()
    return target.copy_(source)


def test_a_side_streams_freed_memory_stays_mapped_while_there_is_room(allocator, double):
    target = copy_from_a_dropped_tensor()
    given_back = double.calls("cuMemUnmap") + double.calls("cuMemFree")
    _more = empty(256 * MIB)
    assert double.calls("cuMemUnmap") + double.calls("cuMemFree") == given_back
    assert holds(target, 7)


def pause_a_tag():
    with ullage.tag("other"):
        _tagged = empty(4 * MIB)
    ullage.pause("other")
    ullage.resume("other")


def fork():
    if (child := os.fork()) == 0:
        os._exit(0)
    os.waitpid(child, 0)


def run_short():
    limit_to(200 * MIB)
    filled(120 * MIB, 1)


def lower_the_budget():
    ullage.install("340MiB")
    filled(MIB, 1)


@pytest.mark.double("")
@pytest.mark.parametrize(
    ("event", "frees_memory"),
    [
        (torch.cuda.empty_cache, True),
        (lambda: limit_to(70 * MIB), True),
        (lower_the_budget, True),
        (run_short, False),
        (pause_a_tag, False),
        (fork, False),
    ],
    ids=["empty-cache", "fraction", "budget", "shortage", "pause", "fork"],
)
def test_no_page_goes_from_under_unrecorded_work(double, event, frees_memory):
    ullage.install(allocator="ullage")
    target = copy_from_a_dropped_tensor()
    event()
    assert holds(target, 7)
    assert (double.bytes_in_use() < 128 * MIB) == frees_memory

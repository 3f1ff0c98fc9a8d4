"""Tensors for tests."""

import gc

import pytest
import torch

KIB = 2**10
MIB = 2**20
GIB = 2**30


def empty(size, device="cuda"):
    return torch.empty(size, dtype=torch.uint8, device=device)


def fill(tensor, value):
    """Fills a tensor, and waits for the current stream."""
    return tensor.copy_(torch.full(tensor.shape, value, dtype=torch.uint8))


def filled(size, value, device="cuda"):
    return fill(empty(size, device), value)


def holds(tensor, value):
    contents = tensor.cpu()
    return torch.equal(contents, torch.full_like(contents, value))


def span(tensor):
    return range(tensor.data_ptr(), tensor.data_ptr() + tensor.nbytes)


def overlap(first, second):
    return max(first.start, second.start) < min(first.stop, second.stop)


def keep_busy():
    """Queues work on the current stream that outlasts the next few calls.

    Each time the double is asked, it finishes each next kernel with a chance of a half.
    """
    for _ in range(24):
        torch.cuda._sleep(10_000_000)


def statistic(name, device=None):
    torch.cuda.init()
    return torch.cuda.memory_stats(device)[name]


def total_memory():
    return torch.cuda.get_device_properties(0).total_memory


def limit_to(size):
    torch.cuda.set_per_process_memory_fraction(size / total_memory())


def run_out_of_memory():
    """Gives the exception's text."""
    with pytest.raises(torch.OutOfMemoryError) as caught:
        empty(total_memory() + GIB)
    return str(caught.value)


def release_everything():
    gc.collect()
    torch.cuda.synchronize()
    torch.cuda.empty_cache()


def live_blocks(segments):
    """The blocks of a snapshot that tensors hold, by address."""
    blocks = (block for segment in segments for block in segment["blocks"])
    return {block["address"]: block for block in blocks if block["state"] == "active_allocated"}


def pool_of(tensor):
    """The id of the pool that the snapshot puts it in, which is (0, 0) for the default one."""
    segments = torch.cuda.memory_snapshot()
    (segment,) = (each for each in segments if tensor.data_ptr() in live_blocks([each]))
    return tuple(segment["segment_pool_id"])

"""Trains some of the jobs, repeatably, and may disturb them between steps.

Usage: training.py DEVICE BETWEEN-STEPS NAME...
"""

import contextlib
import gc
import json
import os
import sys

import torch

import jobs

STEPS = 4


def nothing(_job):
    pass


def pause(_job):
    import ullage

    size = ullage.pause("job")
    assert size >= torch.cuda.memory_allocated() > 0
    # This gets the pages that were given back.
    with ullage.tag("rival"):
        torch.empty(size, dtype=torch.uint8, device="cuda").fill_(0xFF)
    ullage.resume("job")


def free_early(job):
    """Frees the memory of a weight that is still in use, once."""
    if not hasattr(job, "freed"):
        job.freed = max(job.model.parameters(), key=torch.numel)
        torch.cuda.caching_allocator_delete(job.freed.data_ptr())
        # Its storage must never free that memory a second time.
        _never_freed.append(job)


def flip_a_bit(job):
    """Flips the least bit of one weight, once."""
    if not hasattr(job, "flipped"):
        job.flipped = next(job.model.parameters()).detach().view(torch.int32).flatten()
        job.flipped[-1:] ^= 1


_never_freed = []


def tagged_if(is_tagged):
    if not is_tagged:
        return contextlib.nullcontext()
    import ullage

    return ullage.tag("job")


def train(names, steps, is_small, between_steps, device="cuda"):
    """Gives each job's losses, hash and live peak."""
    # Trainer would spread over every GPU, with a larger batch.
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0")
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.backends.cudnn.allow_tf32 = False
    torch.use_deterministic_algorithms(True)
    # Filling new memory would hide a block that is handed out too early.
    torch.utils.deterministic.fill_uninitialized_memory = False

    def train_one(name):
        with tagged_if(between_steps == "pause"):
            job = jobs.make(name, is_small, device)
            losses = job.train(steps, lambda: globals()[between_steps](job))
        peak = torch.cuda.max_memory_allocated()
        return {"losses": losses, "hash": job.hash(), "live_peak_bytes": peak}

    runs = {}
    for name in names:
        runs[name] = train_one(name)
        gc.collect()
        if device == "cuda":
            torch._C._cuda_clearCublasWorkspaces()
            torch.cuda.reset_peak_memory_stats()
    return runs


def main():
    device, between_steps, *names = sys.argv[1:]
    print(json.dumps(train(names, STEPS, True, between_steps, device)), flush=True)
    if _never_freed:
        os._exit(0)

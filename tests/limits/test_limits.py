"""Jobs under a real container limit. Run them with `./dev test-limits`."""

import os
from pathlib import Path

import pytest

from machine import Job, run_jobs

# Each of these fits alone.
SHAPES = {
    "handover": Job("job handover 170", "256M"),
    "handover_of_small_blocks": Job("job handover-small 170", "256M"),
    "turns": Job("job turns 150", "256M"),
    "sparse": Job("job sparse 600", "128M"),
}
JOBS = {
    **{f"{name}_alone": job for name, job in SHAPES.items()},
    **{name: Job(f"ullage run -- {job.command}", job.size) for name, job in SHAPES.items()},
    "too_large": Job("ullage run -- job dense 200", "128M"),
    "budget": Job("ullage run --budget 75% -- job dense 200", "128M"),
    "spill": Job("ullage run --spill -- job dense 300", "256M"),
    "spill_under_high": Job("ullage run --spill -- job dense 300", "256M", "memory.high"),
}


@pytest.fixture(scope="session")
def ends(tmp_path_factory):
    kernel, build = (Path(os.environ[name]) for name in ("ULLAGE_KERNEL", "ULLAGE_BUILD"))
    return run_jobs(JOBS, kernel=kernel, build=build, folder=tmp_path_factory.mktemp("machine"))


@pytest.mark.parametrize("name", SHAPES)
def test_a_job_that_fits_alone_fits_with_no_option(ends, name):
    for end in (ends[f"{name}_alone"], ends[name]):
        assert (end.status, end.kills) == (0, 0), end.output
    assert "peak live" in ends[name].output


def test_a_job_that_does_not_fit_is_killed_and_told_why(ends):
    assert (ends["too_large"].status, ends["too_large"].kills) == (137, 1)
    assert "the kernel killed a process" in ends["too_large"].output


def test_a_share_of_the_limit_as_the_budget_gives_an_error_and_no_kill(ends):
    assert (ends["budget"].status, ends["budget"].kills) == (3, 0)
    assert "budget 96.0 MiB" in ends["budget"].output


@pytest.mark.parametrize("name", ["spill", "spill_under_high"])
def test_with_spill_it_finishes(ends, name):
    assert (ends[name].status, ends[name].kills) == (0, 0), ends[name].output
    assert "peak spilled 300.0 MiB" in ends[name].output

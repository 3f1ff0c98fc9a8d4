"""Jobs with several ranks: a real one under `torchrun`, and those of other launchers."""

import fcntl
from pathlib import Path

import pytest

from harness import MIB, needs_linux, succeeded
from trace_reader import read_trace

pytestmark = needs_linux("a managed `ullage run`")

TRAINING = """
    import os
    import torch
    import torch.distributed as dist
    from torch import nn

    dist.init_process_group("gloo")
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(64, 1024), nn.GELU(), nn.Linear(1024, 1))
    model = nn.parallel.DistributedDataParallel(model)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
    losses = []
    for step in range(4):
        batch = torch.randn(8192 if dist.get_rank() == 1 else 256, 64)
        loss = (model(batch) - batch[:, :1]).square().mean()
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss.item())
    if dist.get_rank() == 1:
        print(losses, flush=True)
    dist.barrier()
    # Gloo's threads sometimes abort a process as Python shuts down.
    os._exit(0)
"""


def test_one_rank_spills_and_the_loss_is_the_same(ullage):
    python, script = ullage.script(TRAINING)
    torchrun = [python, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    job = [*torchrun, "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    job += ["--local-addr=127.0.0.1", script]
    local = {"GLOO_SOCKET_IFNAME": "lo"}
    options = ("--budget=48MiB", "--spill", "--record=run.trace")
    outcome = succeeded(ullage.run(job, *options, environment=local))
    assert outcome.result == succeeded(ullage.plain(job, environment=local)).result

    ranks = {each["rank"]: each for each in outcome.summary["devices"]}
    assert ranks[0]["spilled_peak_bytes"] == 0 < ranks[1]["spilled_peak_bytes"]
    assert outcome.summary["ran_out_first"] == {"pid": ranks[1]["pid"], "rank": 1}
    assert "host (rank 1) is full" in outcome.stderr
    assert f"rank 1 (pid {ranks[1]['pid']}) ran out first, and spilled" in outcome.stderr
    assert ranks[1]["trace"] == str(ullage.folder / "run.rank1.trace")


RANK = """
    import contextlib, os, numpy
    if os.environ["RANK"] == "0":
        with contextlib.suppress(MemoryError):
            numpy.empty(1 << 30, "u1")
    kept = numpy.empty(8 << 20, "u1")
    if os.environ["RANK"] == "1":
        numpy.empty(1 << 30, "u1")
"""


def test_a_rank_that_got_past_its_refusal_is_not_blamed(ullage):
    in_turn = 'export WORLD_SIZE=2; RANK=0 "$@" && RANK=1 "$@"'
    job = ["sh", "-c", in_turn, "sh", *ullage.script(RANK)]
    outcome = ullage.run(job, "--budget=16MiB", "--record=run.trace")
    assert outcome.summary["ran_out_first"]["rank"] == 1

    report = succeeded(ullage.call("report", "run.trace", "run.rank1.trace", "-o", "page.html"))
    assert "rank 0 ends before rank 1 begins" in report.stderr


def test_a_later_rank_may_start_while_the_first_records(ullage):
    with (ullage.folder / "run.trace").open("w") as first:
        fcntl.flock(first, fcntl.LOCK_EX)
        job = ullage.script("import numpy; numpy.ones(1 << 20)")
        rank = {"RANK": "1", "WORLD_SIZE": "2"}
        outcome = succeeded(ullage.run(job, "--record=run.trace", environment=rank))
    assert f"trace: '{ullage.folder / 'run.rank1.trace'}'" in outcome.stderr


LAUNCHERS = {
    "slurm": ("SLURM_PROCID", "SLURM_NTASKS"),
    "open-mpi": ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    "mpich": ("PMI_RANK", "PMI_SIZE"),
}
ONE_ARRAY = "import numpy; numpy.ones(1 << 20)"


def traces_in(ullage):
    return sorted(path.name for path in ullage.folder.glob("run*.trace"))


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_each_rank_of_another_launcher_gets_a_trace(ullage, launcher):
    rank_name, count_name = LAUNCHERS[launcher]
    for rank in (1, 0):
        variables = {rank_name: str(rank), count_name: "2"}
        outcome = ullage.run(ullage.script(ONE_ARRAY), "--record=run.trace", environment=variables)
        assert succeeded(outcome).pool["rank"] == rank
    assert traces_in(ullage) == ["run.rank1.trace", "run.trace"]


def test_a_rank_on_another_machine_records_without_the_runs_folder(ullage):
    remote = ["env", "ULLAGE_RUN_FOLDER=/nowhere", "SLURM_PROCID=1", "SLURM_NTASKS=2"]
    outcome = succeeded(ullage.run([*remote, *ullage.script(ONE_ARRAY)], "--record=run.trace"))
    assert "it ran on other machines" in outcome.stderr
    assert 8 * MIB in [
        getattr(each, "size", 0) for each in read_trace(ullage.folder / "run.rank1.trace")
    ]


def test_workers_that_learn_their_ranks_late_get_their_traces_and_the_launcher_none(ullage):
    source = """
        import os, subprocess, sys, numpy
        early = numpy.ones(1 << 20, "u1")
        if sys.argv[1:]:
            os.environ.update(RANK=sys.argv[1], WORLD_SIZE="2")
            numpy.ones(32 << 20, "u1")
        for rank in "" if sys.argv[1:] else "10":
            subprocess.run([sys.executable, sys.argv[0], rank], check=True)
    """
    outcome = succeeded(ullage.run(ullage.script(source), "--record=run.trace"))
    names = [each["trace"] and Path(each["trace"]).name for each in outcome.summary["devices"]]
    assert names == [None, "run.rank1.trace", "run.trace"]
    assert traces_in(ullage) == ["run.rank1.trace", "run.trace"]


def test_an_earlier_runs_extra_rank_is_set_aside_and_the_users_own_names_are_not(ullage):
    job = ullage.script(ONE_ARRAY)
    succeeded(ullage.run(job, "--record=run.2.trace"))
    for count in (3, 2):
        ranks = f'for rank in $(seq 0 {count - 1}); do RANK=$rank WORLD_SIZE={count} "$@"; done'
        succeeded(ullage.run(["sh", "-c", ranks, "sh", *job], "--record=run.trace"))
    assert traces_in(ullage) == ["run.2.trace", "run.rank1.trace", "run.trace"]
    assert (ullage.folder / "run.rank2.trace.old").exists()

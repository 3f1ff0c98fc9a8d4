"""`ullage run` on a script that knows nothing of it."""

import json

import pytest

from script_runner import under_run
from tensors import GIB, MIB
from trace_reader import read_trace

SCRIPT = """
    import torch
    on_host = torch.empty(1100 << 20, dtype=torch.uint8)
    kept = [torch.empty(100 << 20, dtype=torch.uint8, device="cuda") for _ in range(3)]
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        torch.empty(1 << 20, dtype=torch.uint8, device="cuda")
    print(torch.cuda.get_allocator_backend(), kept[0].data_ptr(), flush=True)
    torch.empty(1 << 30, dtype=torch.uint8, device="cuda")
"""


@pytest.fixture
def run(run_script, tmp_path):
    def run(source, *options, **how):
        outcome = run_script(
            source, launcher=under_run("--summary", "summary.json", *options), **how
        )
        summary = json.loads((tmp_path / "summary.json").read_text())
        return outcome, [device for device in summary["devices"] if device["name"] != "host"]

    return run


@pytest.mark.parametrize(
    ("options", "allocator", "owner"),
    [
        ([], "native", "PyTorch's allocator"),
        (["--allocator", "expandable"], "expandable", "PyTorch's expandable segments"),
        (["--allocator", "ullage"], "ullage", "ullage's allocator"),
    ],
    ids=["native", "expandable", "ullage"],
)
def test_budget_explanation_summary_and_trace(run, tmp_path, options, allocator, owner):
    outcome, (gpu,) = run(SCRIPT, "--budget=1GiB", "--record=t", *options, double="", status=1)
    backend, first_address = outcome.stdout.split()
    assert gpu["allocator"] == allocator
    assert "not managed" not in outcome.stderr
    assert backend == ("ullage" if allocator == "ullage" else "native")
    assert "torch.OutOfMemoryError: CUDA out of memory." in outcome.stderr
    assert "raise --budget to about" in outcome.stderr
    assert "script.py:9" in outcome.stderr.partition("shows:")[2]
    assert f"cuda:0, on {owner}: peak live 301.0 MiB" in outcome.stderr
    assert (gpu["budget_bytes"], gpu["allocations"], gpu["refusals"]) == (GIB, 4, 1)
    assert gpu["outside_pool_peak_bytes"] == 256 * MIB
    # PyTorch's expandable segments take pages until they are refused, and then give those back.
    most = GIB if allocator == "expandable" else gpu["resident_peak_bytes"] + 256 * MIB
    assert gpu["resident_peak_bytes"] + 256 * MIB <= gpu["process_peak_bytes"] <= most

    records = read_trace(tmp_path / "t")
    (device,) = (each for each in records if getattr(each, "name", "") == "cuda:0")
    events = [each for each in records if getattr(each, "device", None) == device.id]
    blocks = [each for each in events if each.kind == "allocate"]
    assert [block.size for block in blocks] == [100 * MIB] * 3 + [MIB]
    assert blocks[0].address == int(first_address)
    assert blocks[0].stream == 0 != blocks[3].stream
    assert next(each for each in events if each.kind == "free").stream == blocks[3].stream
    assert [each.size for each in events if each.kind == "refuse"] == [GIB]


def test_our_allocator_starts_whole(run):
    source = """
        import pytest, torch
        tensor = torch.ones(4, device="cuda")
        assert torch.cuda.mem_get_info()[1] == 2 << 30
        view = torch.to_dlpack(tensor)
        with pytest.raises(RuntimeError, match="another library has a view"):
            tensor.untyped_storage()._share_cuda_()
    """
    run(source, "--allocator=ullage", "--budget=2GiB", double="")


def test_a_block_stays_in_the_trace_until_other_streams_are_done_with_it(run, tmp_path):
    source = """
        import torch
        side = torch.cuda.Stream()
        for _ in range(2):
            tensor = torch.empty(100 << 20, dtype=torch.uint8, device="cuda")
            with torch.cuda.stream(side):
                for _ in range(24):
                    torch.cuda._sleep(10_000_000)
            tensor.record_stream(side)
            del tensor
        torch.cuda.empty_cache()
    """
    run(source, "--allocator=ullage", "--record=t", double="")
    records = read_trace(tmp_path / "t")
    kinds = [each.kind for each in records if getattr(each, "size", 0) == 100 * MIB]
    assert [kind for kind in kinds if kind != "resident"] == ["allocate"] * 2 + ["free"] * 2


def test_a_scoped_budget_says_that_it_missed_pytorchs_own_allocator(run):
    source = """
        import pytest, torch, ullage
        with pytest.raises(ullage.Error, match="would not bind"), ullage.budget("100MiB"):
            torch.empty(200 << 20, dtype=torch.uint8, device="cuda")
    """
    run(source, double="")


def test_spill_brings_our_allocator_and_finishes_the_job(run):
    source = """
        import torch
        kept = [torch.full((40 << 20,), value, dtype=torch.uint8).cuda() for value in range(4)]
        assert [tensor.cpu().unique().item() for tensor in kept] == [0, 1, 2, 3]
    """
    # The context takes 256 MiB of it.
    outcome, (gpu,) = run(source, "--spill", "--budget=356MiB", double="")
    assert outcome.stderr.count("cuda:0 is full, so what does not fit spills to") == 1
    assert gpu["allocator"] == "ullage"
    assert (gpu["spilled_peak_bytes"], gpu["refusals"]) == (80 * MIB, 0)
    assert gpu["resident_peak_bytes"] <= 100 * MIB


def test_the_summary_tells_of_a_fall_back(run):
    source = "import torch; torch.empty(8, device='cuda')"
    variables = {"CXX": "no-such-compiler", "XDG_CACHE_HOME": "cache"}
    outcome, (gpu,) = run(source, "--allocator", "ullage", environment=variables)
    assert "needs a C++20 compiler" in outcome.stderr
    assert gpu["allocator"] == "native"


def test_named_budgets_bind_only_what_they_name(run):
    source = """
        import pytest, torch
        torch.empty(2 << 30, dtype=torch.uint8, device="cuda:0")
        with pytest.raises(torch.OutOfMemoryError):
            torch.empty(2 << 30, dtype=torch.uint8, device="cuda:1")
        with pytest.raises(RuntimeError, match="DefaultCPUAllocator"):
            torch.empty(1 << 30, dtype=torch.uint8)
    """
    budgets = [f"--budget={each}" for each in ("cuda:1=1GiB", "cuda:5=1GiB", "host=100MiB")]
    outcome, gpus = run(source, *budgets, double="")
    assert [gpu["budget_bytes"] for gpu in gpus] == [None, GIB]
    assert "the budget for cuda:5 bound nothing" in outcome.stderr


def test_a_script_that_stays_on_the_cpu_is_told_that_the_budget_bound_nothing(run):
    outcome, gpus = run("import torch; torch.empty(100 << 20)", "--budget=64MiB")
    assert gpus == []
    assert "write --budget host=SIZE" in outcome.stderr


@pytest.mark.parametrize("allocator", ["native", "ullage"])
def test_forks_work_before_and_after_cuda_starts(run, allocator):
    source = """
        import os, torch

        def in_fork(work):
            if (child := os.fork()) == 0:
                work()
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0

        in_fork(lambda: torch.empty(1 << 20, dtype=torch.uint8, device="cuda"))
        tensors = [torch.ones(1 << 20).cuda()]
        in_fork(tensors.clear)
        assert tensors[0].cpu().all()
    """
    _, gpus = run(source, "--budget=4GiB", "--allocator", allocator)
    assert sorted(gpu["live_peak_bytes"] for gpu in gpus) == [MIB, 4 * MIB]
    assert {(gpu["allocator"], gpu["budget_bytes"]) for gpu in gpus} == {(allocator, 4 * GIB)}


def test_install_changes_the_budget_of_a_run(run):
    source = """
        import pytest, torch, ullage
        ullage.install("3GiB")
        torch.empty(2 << 30, dtype=torch.uint8, device="cuda")
        with pytest.raises(torch.OutOfMemoryError, match="raise the budget to"):
            torch.empty(3 << 30, dtype=torch.uint8, device="cuda")
    """
    _, (gpu,) = run(source, "--budget=1GiB")
    assert gpu["budget_bytes"] == 3 * GIB

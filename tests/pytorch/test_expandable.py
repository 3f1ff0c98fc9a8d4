"""`--allocator expandable`, and the same through `ullage.install`."""

import os

import pytest
import torch

import ullage
from script_runner import under_run
from tensors import MIB, empty

REPORT = """
    import os
    seen_before_torch = os.environ.get("PYTORCH_CUDA_ALLOC_CONF")
    import torch
    {before}
    {install}
    {after}
    torch.empty(1, device="cuda")
    snapshot = torch.cuda.memory._snapshot()
    print(os.environ.get("PYTORCH_CUDA_ALLOC_CONF"), snapshot["segments"][0]["is_expandable"],
          snapshot["allocator_settings"]["max_split_size"] >> 20)
"""
INSTALL = "import ullage; ullage.install(allocator='expandable')"
SET = "torch.cuda.memory._set_allocator_settings"


@pytest.fixture(params=["run", "install"])
def report(request, run_script):
    """Runs a script that has asked for them, and gives the outcome."""

    def run(before="", after="", **how):
        if request.param == "install":
            return run_script(REPORT.format(before=before, install=INSTALL, after=after), **how)
        check = "assert seen_before_torch == os.environ.get('PYTORCH_CUDA_ALLOC_CONF')"
        source = REPORT.format(before=before, install=check, after=after)
        return run_script(source, launcher=under_run("--allocator", "expandable"), **how)

    return run


@pytest.mark.parametrize(
    ("variable", "settings", "shown"),
    [
        ("UNRELATED", "", "expandable_segments:True True -1"),
        (
            "PYTORCH_CUDA_ALLOC_CONF",
            "expandable_segments:False,max_split_size_mb:64,",
            "max_split_size_mb:64,expandable_segments:True True 64",
        ),
        (
            "PYTORCH_ALLOC_CONF",
            "max_split_size_mb:64",
            "max_split_size_mb:64,expandable_segments:True True 64",
        ),
    ],
)
def test_other_libraries_see_expandable_segments_and_other_settings_stand(
    report, variable, settings, shown
):
    assert report(environment={variable: settings}).stdout == f"{shown}\n"


def test_settings_that_the_script_made_earlier_stand(report):
    outcome = report(before=f"{SET}('max_split_size_mb:64')")
    assert outcome.stdout == "expandable_segments:True True 64\n"


def test_the_script_can_turn_expandable_segments_off_again(report):
    outcome = report(after=f"{SET}('expandable_segments:False,max_split_size_mb:64')")
    assert outcome.stdout.split()[1:] == ["False", "64"]
    assert "on PyTorch's expandable segments" not in outcome.stderr


@pytest.mark.parametrize(
    ("machine", "reason"),
    [
        ("virtual_memory=0", "cuda:0: the device has no virtual memory"),
        ("broken_virtual_memory=1", "cuda:0: cuMemCreate"),
        ("broken_rdma=1", "cuda:0: cuMemSetAccess"),
        ("nvml_init_error=9", "PyTorch needs NVML"),
    ],
)
def test_a_failed_probe_leaves_expandable_segments_off(report, machine, reason):
    outcome = report(double=machine)
    assert outcome.stdout == "None False -1\n"
    assert f"going on without expandable segments: {reason}" in outcome.stderr


def test_the_probe_leaves_cuda_unstarted_so_that_forks_work():
    assert ullage.install(allocator="expandable") == ullage.install() == "expandable"
    if (child := os.fork()) == 0:
        empty(MIB)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


def test_expandable_segments_come_too_late_once_cuda_has_started(capfd):
    empty(MIB)
    assert ullage.install(allocator="expandable") == "native"
    assert "CUDA has already started" in capfd.readouterr().err
    assert "PYTORCH_CUDA_ALLOC_CONF" not in os.environ


@pytest.mark.double("")
def test_empty_cache_unmaps_nothing_under_another_devices_work():
    ullage.install(allocator="expandable")
    empty(1)
    empty(40 * MIB, "cuda:1").copy_(empty(40 * MIB, "cuda:1"))
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved(1) == 0

"""The settings that PyTorch's own allocator is given."""

import pytest
import torch

import ullage
from tensors import GIB, MIB, empty, filled, holds

SHOW_SETTINGS = """
    import os, torch, ullage
    ullage.install()
    {later}
    torch.empty(1, device="cuda")
    snapshot = torch.cuda.memory._snapshot()
    (segment,), settings = snapshot["segments"], snapshot["allocator_settings"]
    print(segment["is_expandable"], settings["max_split_size"])
"""


def is_expandable():
    empty(MIB)
    return torch.cuda.memory_snapshot()[0]["is_expandable"]


def test_it_is_the_default_and_has_expandable_segments():
    assert ullage.install() == "native"
    assert is_expandable()
    assert torch.cuda.get_allocator_backend() == "native"
    assert torch.cuda.get_per_process_memory_fraction() == 1.0


@pytest.mark.parametrize(
    "_lack",
    [
        pytest.param("virtual memory", marks=pytest.mark.double("virtual_memory=0")),
        pytest.param("NVML", marks=pytest.mark.double("nvml_init_error=9")),
    ],
)
def test_it_does_without_them_on_a_machine_with_no(_lack):
    ullage.install()
    assert not is_expandable()


@pytest.mark.parametrize(
    ("variable", "settings", "shown"),
    [
        ("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:False", "False -1"),
        ("PYTORCH_ALLOC_CONF", "max_split_size_mb:64,", f"True {64 * MIB}"),
    ],
)
def test_the_users_settings_stand(run_script, variable, settings, shown):
    outcome = run_script(SHOW_SETTINGS.format(later=""), environment={variable: settings})
    assert outcome.stdout == f"{shown}\n"


def test_so_do_those_that_the_script_makes_after_its_imports(run_script):
    later = "os.environ['PYTORCH_CUDA_ALLOC_CONF'] = 'expandable_segments:False'"
    assert run_script(SHOW_SETTINGS.format(later=later)).stdout == "False -1\n"


def test_and_a_variable_is_not_forgotten_when_the_script_sets_something_else(run_script):
    source = SHOW_SETTINGS.format(later="torch._C._accelerator_setAllocatorSettings('')")
    outcome = run_script(source, environment={"PYTORCH_ALLOC_CONF": "expandable_segments:False"})
    assert outcome.stdout == "False -1\n"


def test_a_release_that_would_break_with_them_does_without():
    torch.__version__ = "2.9.1"
    ullage.install()
    assert not is_expandable()


def test_sharing_a_tensor_tells_of_the_way_to_turn_them_off(capfd):
    ullage.install()
    for _ in range(2):
        assert empty(MIB).untyped_storage()._share_cuda_()[2] == MIB
    assert capfd.readouterr().err.count("expandable_segments:False") == 1


@pytest.mark.parametrize(
    ("arguments", "options", "warnings"),
    [
        ((), {}, 0),
        ((None, True), {}, 1),
        ((), {"use_on_oom": True}, 1),
        ((), {"no_split": True}, 1),
    ],
)
def test_so_does_a_mem_pool_whose_options_they_ignore(capfd, arguments, options, warnings):
    ullage.install()
    torch.cuda.MemPool(*arguments, **options)
    assert capfd.readouterr().err.count("expandable_segments:False") == warnings


@pytest.mark.double("virtual_memory=0")
def test_but_not_if_they_are_off(capfd):
    ullage.install()
    torch.cuda.MemPool(use_on_oom=True)
    assert "expandable_segments" not in capfd.readouterr().err


@pytest.mark.parametrize("asked", [None, "ullage"])
def test_once_cuda_has_started_it_takes_this_mode_and_says_so(capfd, asked):
    kept = filled(3 * MIB, 7)
    assert ullage.install("2GiB", allocator=asked) == "native"
    said = capfd.readouterr().err
    assert "going on with PyTorch's allocator" in said
    assert "already" in said
    with pytest.raises(torch.OutOfMemoryError, match=r"The budget of 2\.00 GiB ran out"):
        empty(2 * GIB)
    assert holds(kept, 7)


def test_the_choice_can_be_changed_only_until_cuda_starts(capfd):
    assert ullage.install(allocator="ullage") == "ullage"
    assert ullage.install(allocator="native") == torch.cuda.get_allocator_backend() == "native"
    assert ullage.install(allocator="ullage") == ullage.install() == "ullage"
    empty(MIB)
    assert ullage.install(allocator="native") == torch.cuda.get_allocator_backend() == "ullage"
    assert "stays in place" in capfd.readouterr().err


def test_other_exceptions_of_that_type_are_left_alone():
    ullage.install()
    torch.cuda.init()
    assert torch.OutOfMemoryError("mine").args == ("mine",)
    assert torch.OutOfMemoryError().args == ()
    with pytest.raises(torch.OutOfMemoryError) as caught:
        empty(1024 * GIB)
    assert "larger than the device" in str(caught.value)
    assert torch.OutOfMemoryError(*caught.value.args).args == caught.value.args

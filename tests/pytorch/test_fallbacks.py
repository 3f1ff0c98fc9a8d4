"""Each reason why ullage's allocator cannot be had is told, and the script goes on."""

import os
import shutil
import sys

import pytest
import torch

import ullage
from facts import Fact, has, needs
from tensors import GIB, MIB, empty, filled, holds

SCRIPT = """
    import torch, ullage
    print(ullage.install(allocator="ullage"), torch.ones(4).cuda().cpu().sum().item())
"""


@pytest.fixture
def falls_back(capfd):
    def check(reason):
        assert ullage.install("2GiB", allocator="ullage") == "native"
        said = capfd.readouterr().err.splitlines()[-1]
        assert said.startswith("ullage: going on with PyTorch's allocator: ")
        assert reason in said
        assert holds(filled(MIB, 7), 7)
        with pytest.raises(torch.OutOfMemoryError, match=r"The budget of 2\.00 GiB"):
            empty(2 * GIB)

    return check


@pytest.fixture
def new_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def untested_shim(built_shim, new_cache):
    """The cache has the shim, and no record of a self-test."""
    folder = new_cache / "ullage" / built_shim.parent.name
    folder.mkdir(parents=True)
    shutil.copy(built_shim, folder)
    return folder


def test_no_compiler_causes_a_fallback(falls_back, new_cache):
    os.environ["PATH"] = str(new_cache)
    os.environ.pop("CXX", None)
    falls_back("needs a C++20 compiler")


def test_a_compiler_that_fails_causes_a_fallback(falls_back, new_cache):
    os.environ["CXX"] = "c++ -fno-such-option"
    falls_back("-fno-such-option")
    assert not list(new_cache.rglob("shim.so"))


def test_missing_cuda_headers_cause_a_fallback(falls_back, new_cache):
    torch.version.cuda = "99.0"
    falls_back("needs the headers of CUDA 99")


@pytest.mark.double("devices=1")
@pytest.mark.parametrize("version", ["2.7.1+cu128", "2.17.0a0+git1234", "3.0.0", "nightly"])
def test_an_unknown_pytorch_version_causes_a_fallback(falls_back, version):
    torch.__version__ = version
    falls_back(f"knows PyTorch 2.8 to 2.16, and this is {version}")


def test_a_cache_that_cannot_be_written_causes_a_fallback(falls_back, new_cache):
    new_cache.touch()
    falls_back("XDG_CACHE_HOME")


def test_a_shim_that_cannot_be_loaded_is_removed(falls_back, built_shim, new_cache):
    folder = new_cache / "ullage" / built_shim.parent.name
    shutil.copytree(built_shim.parent, folder)
    (folder / "shim.so").write_bytes(b"")
    falls_back("cannot be loaded")
    assert not (folder / "shim.so").exists()


@pytest.mark.double("")
def test_a_failed_self_test_causes_a_fallback(falls_back, untested_shim):
    os.environ["ULLAGE_CUDA_DOUBLE"] = "corrupt_copies=1"
    falls_back("did not keep its contents")
    assert not [mark for mark in untested_shim.glob("passed-*") if not mark.suffix]


def test_a_self_test_that_crashes_causes_a_fallback(falls_back, untested_shim, tmp_path):
    python = tmp_path / "python"
    python.write_text("#!/bin/sh\nkill -SEGV $$\n")
    python.chmod(0o755)
    sys.executable = str(python)
    falls_back("ended by signal 11")


def test_a_back_end_that_is_switched_off_is_found_as_cuda_starts(built_shim, capfd):
    os.environ["ULLAGE_BACKENDS"] = "host"
    ullage.install("2GiB", allocator="ullage")
    assert holds(filled(MIB, 7), 7)
    assert "going on with PyTorch's allocator" in capfd.readouterr().err
    assert ullage.install() == torch.cuda.get_allocator_backend() == "native"
    module = torch.accelerator if has(Fact.DEVICE_ALLOCATOR) else torch.cuda
    assert module.max_memory_allocated() == MIB
    with pytest.raises(torch.OutOfMemoryError):
        empty(2 * GIB)


@pytest.mark.parametrize(
    ("variable", "value", "reason"),
    [
        ("PYTORCH_NO_CUDA_MEMORY_CACHING", "1", "have no budget: PyTorch counts nothing"),
        pytest.param(
            "PYTORCH_CUDA_ALLOC_CONF",
            "throw_on_cudamalloc_oom:True",
            "throw_on_cudamalloc_oom",
            marks=needs(Fact.EARLY_REJECTION),
        ),
    ],
)
def test_a_setting_of_pytorchs_own_allocator_causes_a_fallback(run_script, variable, value, reason):
    outcome = run_script(SCRIPT, environment={variable: value})
    assert outcome.stdout == "native 4.0\n"
    assert reason in outcome.stderr


def test_choosing_another_allocator_causes_a_fallback(run_script):
    source = "import torch, ullage; print(ullage.install(allocator='ullage'))"
    outcome = run_script(source, environment={"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"})
    assert outcome.stdout == "native\n"
    assert "another allocator has been chosen (cudaMallocAsync)" in outcome.stderr

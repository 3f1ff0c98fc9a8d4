"""However a process reaches the library, it has one pool and one budget."""

import shutil
import textwrap

import pytest

from harness import MIB, needs_linux, succeeded

pytestmark = needs_linux("a managed `ullage run`")

C_ABI = """
import ctypes

def open_pool(path):
    library = ctypes.CDLL(path)
    library.ullage_last_error.restype = ctypes.c_char_p
    pool = ctypes.c_void_p()
    if library.ullage_pool_of_process(None, ctypes.byref(pool)) != 0:
        raise SystemExit(library.ullage_last_error().decode())

    def allocate(mib):
        block = (ctypes.c_uint64 * 5)()
        return library.ullage_allocate(pool, ctypes.c_size_t(mib << 20), None, None, block)

    return allocate

def tensor(mib):
    import torch
    try:
        return torch.empty(mib << 20, dtype=torch.uint8)
    except RuntimeError:
        return None
"""
OK = 0
OUT_OF_MEMORY = 2


@pytest.fixture
def library(build):
    return str(build / "lib" / "libullage.so.0")


def script(ullage, source):
    return ullage.script(C_ABI + textwrap.dedent(source))


def test_a_tensor_and_a_c_allocation_share_one_budget(ullage, library):
    source = f"""
        held = tensor(40)
        allocate = open_pool({library!r})
        assert allocate(30) == {OUT_OF_MEMORY}
        del held
        assert allocate(30) == {OK}
        assert tensor(40) is None
        assert tensor(32) is not None
    """
    outcome = succeeded(ullage.run(script(ullage, source), "--budget", "64MiB"))
    assert len(outcome.summary["devices"]) == 1
    assert outcome.pool["live_peak_bytes"] == 62 * MIB


def test_a_copy_that_the_program_loaded_first_serves_its_tensors_too(ullage, library):
    copy = shutil.copy(library, ullage.folder)
    source = f"""
        import torch
        assert open_pool({copy!r})(40) == {OK}
        assert tensor(30) is None
    """
    succeeded(ullage.run(script(ullage, source), "--budget", "64MiB"))


def test_a_second_copy_is_reported_and_not_mixed(ullage, library):
    copy = shutil.copy(library, ullage.folder)
    outcome = ullage.plain(script(ullage, f"open_pool({library!r}); open_pool({copy!r})"))
    assert outcome.status == 1
    assert "two copies of libullage are loaded" in outcome.stderr
    assert copy in outcome.stderr


@pytest.mark.parametrize(
    ("setting", "words"),
    [("ULLAGE_RUN_VERSION=0.0.1", "use one version"), ("ULLAGE_RUN_LIBRARY=/gone.so", "/gone.so")],
)
def test_when_the_library_cannot_serve_it_says_so_and_pytorch_goes_on(ullage, setting, words):
    command = ["env", setting, *script(ullage, "print(tensor(100).fill_(2).max().item())")]
    outcome = succeeded(ullage.run(command, "--budget", "64MiB"))
    assert outcome.stdout == "2\n"
    assert "keeps PyTorch's allocator, with no budget" in outcome.stderr
    assert words in outcome.stderr

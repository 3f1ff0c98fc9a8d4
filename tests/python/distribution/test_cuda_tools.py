"""The Thrust and RMM adapters."""

import os
import shutil
from pathlib import Path

import pytest

from harness import ROOT, needs_linux, succeeded

pytestmark = needs_linux("CUDA")

NVCC = shutil.which("nvcc")
RMM = os.environ.get("ULLAGE_RMM")
needs_rmm = pytest.mark.skipif(not RMM, reason="RMM is installed only beside CUDA 13's nvcc")


def compile_with_rmm(ullage, build, source):
    rmm = Path(RMM)
    libraries = [next(build.glob("lib*")), rmm / "librmm/lib64", rmm / "rapids_logger/lib64"]
    headers = [ROOT / "include", rmm / "librmm/include/rapids", rmm / "librmm/include"]
    command = [NVCC, "-std=c++20", source, *(f"-I{folder}" for folder in headers)]
    for folder in libraries:
        command += [f"-L{folder}", f"-Xlinker=-rpath={folder}"]
    command += ["-Xlinker=--no-as-needed", "-lullage", "-lrmm", "-lrapids_logger", "-o", "program"]
    succeeded(ullage.plain(command))
    return ullage.folder / "program"


@needs_rmm
def test_the_adapters_allocate_free_and_throw(ullage, build, doubles):
    program = compile_with_rmm(ullage, build, ROOT / "tests/backend/cuda/adapters_check.cpp")
    assert succeeded(ullage.plain([program], environment=doubles())).stdout.splitlines() == [
        "800",
        "out of memory on cuda:0",
        "std::bad_array_new_leng",
        "350",
        "std::bad_alloc: out_of_",
        "0",
    ]


@needs_rmm
def test_the_rmm_example_compiles_and_says_when_there_is_no_gpu(ullage, build, doubles):
    program = compile_with_rmm(ullage, build, ROOT / "examples" / "cuda" / "rmm_vector.cu")
    outcome = ullage.plain([program], environment=doubles(cuda="devices=0"))
    assert outcome.status == 1
    assert "there is no device 'cuda:0'" in outcome.stderr


@pytest.mark.skipif(not NVCC, reason="there is no nvcc")
def test_source_files_with_different_default_streams_each_keep_their_own(ullage, tmp_path):
    header = "#include <cstdio>\n#include <ullage/cuda_stream.hpp>\n"
    show = 'std::printf("%p ", ullage::from_cuda(nullptr).handle);'
    (tmp_path / "main.cpp").write_text(f"{header}void other(); int main() {{ {show} other(); }}")
    (tmp_path / "other.cpp").write_text(
        f"#define CUDA_API_PER_THREAD_DEFAULT_STREAM\n{header}void other() {{ {show} }}"
    )
    succeeded(ullage.plain([NVCC, "-std=c++20", f"-I{ROOT}/include", "main.cpp", "other.cpp"]))
    assert ullage.plain([tmp_path / "a.out"]).stdout == "(nil) 0x2 "

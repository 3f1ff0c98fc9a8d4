"""Builds null versions of the NVIDIA libraries that PyTorch's CUDA build is linked against.

Each has the symbols that PyTorch asks for. The functions in the `null` folder give answers, those
in `_BEHAVIOURS` do no work, and any other raises an error that names it. CUDA's runtime and driver
are not among these libraries.
"""

from __future__ import annotations

import importlib.metadata
import re
import runpy
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

_SOURCES = Path(__file__).parent / "null"

# How the symbols of each library begin. The first match counts.
_PREFIXES = {
    "cublasLt": "cublasLt",
    "cublas": "cublas",
    "cudnn": "cudnn",
    "cufft": "cufft",
    "cufile": "cuFile",
    "cupti": "cupti",
    "curand": "curand",
    "cusolver": "cusolver",
    "cusparseLt": "cusparseLt",
    "cusparse": "cusparse",
    "nccl": "nccl",
    "nvrtc": "nvrtc",
    "nvshmem_host": "nvshmem",
}

_CREATES = "return create(static_cast<void**>(first));"
_SUCCEEDS = "return kSuccess;"
# The profiler goes on without the device's events if CUPTI says that it is not initialised.
_IS_NOT_INITIALISED = "return 15;"

# The body of each function whose whole name matches. A function may succeed only if it gives the
# host no result: what it would write on the device comes from the layer of values.
_BEHAVIOURS = {
    r"cublasCreate_v2|cublasLt\w+Create": _CREATES,
    r"cublas(Destroy|Set(MathMode|PointerMode|SmCountTarget|Stream|Workspace))\w*": _SUCCEEDS,
    r"cublas([SDCZ](gemm|gemv|dot|trsm)|Gemm|Dot)\w*": _SUCCEEDS,
    r"cublasLt(Matmul|\w+Destroy|\w+SetAttribute)": _SUCCEEDS,
    r"cudnnCreate\w*": _CREATES,
    r"cudnn(Destroy|Set|BatchNormalization)\w+": _SUCCEEDS,
    r"cudnnBackend(DestroyDescriptor|Execute|Finalize|SetAttribute)": _SUCCEEDS,
    r"cupti\w+": _IS_NOT_INITIALISED,
    r"nccl(Bcast|Comm(Abort|Deregister|Destroy|Finalize|Register)|Group(Start|End))": _SUCCEEDS,
    r"nvrtcCreateProgram": _CREATES,
    r"nvrtc(Compile|Destroy)Program": _SUCCEEDS,
}

# The version of each symbol, by its name. An empty version is none.
_Symbols = dict[str, str]


def build(torch_folder: Path, output: Path) -> None:
    """Fills `output` with the libraries for the PyTorch in `torch_folder`."""
    binaries = sorted(torch_folder.glob("lib/*.so"))
    symbols = _find_symbols(binaries)
    options = ["-std=c++17", "-fPIC", "-I", str(_SOURCES), *_version_macros(torch_folder)]
    with tempfile.TemporaryDirectory() as scratch:
        common = Path(scratch, "common.o")
        _run("c++", *options, "-fvisibility=hidden", "-c", _SOURCES / "common.cpp", "-o", common)
        stubs, script = Path(scratch, "stubs.cpp"), Path(scratch, "versions.map")
        for library, file_name in _find_file_names(binaries).items():
            stubs.write_text(_stubs(symbols[library]))
            script.write_text(_version_script(symbols[library]))
            sources = [common, stubs, *_SOURCES.glob(f"{library}.cpp")]
            linking = f"-Wl,-soname,{file_name},--version-script,{script}"
            _run("c++", *options, "-shared", linking, *sources, "-o", output / file_name)


def _run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def _find_file_names(binaries: list[Path]) -> dict[str, str]:
    needed = re.findall(r"\(NEEDED\).*\[(lib(\w+)\..*)\]", _run("readelf", "--dynamic", *binaries))
    return {library: file_name for file_name, library in needed if library in _PREFIXES}


def _find_symbols(binaries: list[Path]) -> dict[str, _Symbols]:
    symbols: dict[str, _Symbols] = defaultdict(dict)
    listing = _run("nm", "--dynamic", "--undefined-only", *binaries)
    for name, version in re.findall(r" U (\w+)@?(\S*)", listing):
        library = next((each for each, start in _PREFIXES.items() if name.startswith(start)), None)
        if library and not symbols[library].get(name):
            symbols[library][name] = version
    return symbols


def _version_macros(torch_folder: Path) -> Iterator[str]:
    """Each library claims the version that PyTorch was built for, since PyTorch checks some."""
    (wheel,) = importlib.metadata.distributions(name="torch", path=[str(torch_folder.parent)])
    versions = dict(re.findall(r"nvidia-(cudnn|nccl)-cu\d+==([\d.]+)", str(wheel.requires)))
    versions["cuda"] = runpy.run_path(str(torch_folder / "version.py"))["cuda"]
    for library, version in versions.items():
        for part, number in zip(("MAJOR", "MINOR", "PATCH"), version.split("."), strict=False):
            yield f"-DULLAGE_{library.upper()}_{part}={number}"


def _stubs(symbols: _Symbols) -> str:
    """They are weak, so that the functions in the `null` folder take precedence."""
    lines = ['#include "common.hpp"']
    for name in symbols:
        bodies = (body for names, body in _BEHAVIOURS.items() if re.fullmatch(names, name))
        body = next(bodies, f'not_modelled("{name}");')
        lines.append(f'extern "C" [[gnu::weak]] int {name}(void* first) {{ {body} }}')
    return "\n".join(lines)


def _version_script(symbols: _Symbols) -> str:
    by_version = defaultdict(list)
    for name, version in symbols.items():
        if version:
            by_version[version].append(f"{name};")
    nodes = [f"{version} {{ {' '.join(names)} }};" for version, names in by_version.items()]
    return "\n".join(nodes) or "{ global: *; };"

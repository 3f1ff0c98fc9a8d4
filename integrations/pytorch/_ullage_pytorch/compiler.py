"""Compiles the shim against one installation of PyTorch."""

from __future__ import annotations

import hashlib
import os
import platform
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from . import commands, library, releases
from .errors import UnavailableError

SOURCES = library.FOLDER / "shim"


class Target(NamedTuple):
    folder: Path
    version: str
    cuda_major: str

    @classmethod
    def of(cls, folder: Path, version: str, cuda_version: str) -> Target:
        return cls(folder, str(version), cuda_version.partition(".")[0])


class Build:
    def __init__(self, target: Target) -> None:
        self._target = target

    @property
    def name(self) -> str:
        """Changes with all that the result depends on. A home folder may serve many machines."""
        digest = hashlib.sha256(repr((platform.machine(), platform.libc_ver())).encode())
        # This has the commit that PyTorch was built from, and its CUDA.
        stamp = self._target.folder / "version.py"
        for path in [
            stamp,
            Path(__file__),
            Path(releases.__file__),
            *sorted(SOURCES.rglob("*.[ch]pp")),
        ]:
            digest.update(path.read_bytes())
        version = re.sub(r"[^\w.+-]", "_", self._target.version)
        return f"pytorch-{version}-{digest.hexdigest()[:16]}"

    def run(self, output: Path) -> None:
        task = f"building ullage's allocator for PyTorch {self._target.version}"
        commands.run(task, self.command(output))

    def command(self, output: Path) -> list[str]:
        headers = [self._target.folder / "include", *_find_cuda_headers(self._target)]
        return [
            *_find_compiler(),
            *(
                "-std=c++20",
                "-O2",
                "-DNDEBUG",
                "-shared",
                "-fPIC",
                "-fvisibility=hidden",
                "-fno-plt",
            ),
            *releases.macros(self._target.version),
            *(word for folder in headers for word in ("-isystem", str(folder))),
            *("-iquote", str(SOURCES)),
            *("-o", str(output), str(SOURCES / "allocator.cpp")),
            # PyTorch has loaded these by now, and CUDA's runtime with them.
            *("-L", str(self._target.folder / "lib"), "-lc10_cuda", "-lc10"),
        ]


def _find_compiler() -> list[str]:
    try:
        chosen = shlex.split(os.environ.get("CXX", ""))
    except ValueError as error:
        raise UnavailableError(f"CXX is not a command: {error}") from error
    for command in [chosen] if chosen else [["c++"], ["g++"], ["clang++"]]:
        if shutil.which(command[0]):
            return command
    raise UnavailableError(
        "ullage's needs a C++20 compiler, and there is none; install g++, or set CXX"
    )


def _find_cuda_headers(target: Target) -> list[Path]:
    """NVIDIA's wheels split them between folders."""
    folders = [each for each in _likely_folders(target) if each.is_dir()]
    runtimes = [each for each in folders if _cuda_major_in(each) == target.cuda_major]
    basics = [each for each in runtimes + folders if (each / "crt" / "host_defines.h").exists()]
    if not runtimes or not basics:
        major = target.cuda_major
        raise UnavailableError(
            f"ullage's needs the headers of CUDA {major}; set CUDA_HOME to such a toolkit"
        )
    return [runtimes[0], basics[0]]


def _likely_folders(target: Target) -> Iterator[Path]:
    for packages in dict.fromkeys([target.folder.parent, *map(Path, filter(None, sys.path))]):
        for part in (f"cu{target.cuda_major}", "cuda_runtime", "cuda_nvcc"):
            yield packages / "nvidia" / part / "include"
        yield packages / "triton" / "backends" / "nvidia" / "include"
    for home in (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"):
        if home:
            yield Path(home, "include")
    yield from Path(sys.prefix).glob("targets/*/include")
    yield Path("/usr/include")


def _cuda_major_in(folder: Path) -> str | None:
    header = folder / "cuda_runtime_api.h"
    text = header.read_text(errors="replace") if header.exists() else ""
    found = re.search(r"#define\s+CUDART_VERSION\s+(\d+)\d{3}", text)
    return found[1] if found else None

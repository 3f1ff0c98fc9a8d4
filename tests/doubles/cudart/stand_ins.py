"""Builds empty stand-ins for the NVIDIA libraries that PyTorch's CUDA build is linked against.

Usage: stand_ins.py PYTORCH-LIB-FOLDER OUTPUT-FOLDER

Each has the symbols and versions that PyTorch asks for. A call aborts, and names the function.
The runtime's are weak symbols in libcudart.o, where they fill the gaps of the runtime's double.
"""

import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

# How each library's symbols begin. The first match counts.
PREFIXES = {
    "libcudart": ("cuda", "__cuda"),
    "libcublasLt": ("cublasLt",),
    "libcublas": ("cublas",),
    "libcudnn": ("cudnn",),
    "libcufft": ("cufft",),
    "libcufile": ("cuFile",),
    "libcupti": ("cupti",),
    "libcurand": ("curand",),
    "libcusolver": ("cusolver",),
    "libcusparseLt": ("cusparseLt",),
    "libcusparse": ("cusparse",),
    "libnccl": ("nccl", "pnccl"),
    "libnvrtc": ("nvrtc",),
    "libnvshmem_host": ("nvshmem",),
}

ABORT = """
#include <stdio.h>
#include <stdlib.h>
static int stop(const char* name) {
  fprintf(stderr, "stand-in: %s is not modelled\\n", name);
  abort();
}
"""

# The profiler goes on without the device's events if CUPTI answers CUPTI_ERROR_NOT_INITIALIZED.
RESULTS = {"libcupti": "15"}


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def find_file_names(libraries):
    """Each NVIDIA library's file name, by its stem."""
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", output_of("readelf", "--dynamic", *libraries))
    return {stem: name for name in needed if (stem := name.partition(".")[0]) in PREFIXES}


def find_symbols(libraries):
    """For each stem, its symbols and their versions. An empty version is none."""
    symbols = defaultdict(dict)
    listing = output_of("nm", "--dynamic", "--undefined-only", *libraries)
    for name, version in re.findall(r" U (\w+)@?(\S*)", listing):
        stem = next((stem for stem, starts in PREFIXES.items() if name.startswith(starts)), None)
        if stem and not symbols[stem].get(name):
            symbols[stem][name] = version
    return symbols


def source_of(stem, names):
    lines = [ABORT]
    for name in sorted(names):
        result = RESULTS.get(stem, f'stop("{name}")')
        lines.append(f"__attribute__((weak)) int {name}(void) {{ return {result}; }}")
    return "\n".join(lines)


def version_script_of(symbols):
    by_version = defaultdict(list)
    for name, version in symbols.items():
        if version:
            by_version[version].append(f"{name};")
    nodes = [f"{version} {{ {' '.join(names)} }};" for version, names in by_version.items()]
    return "\n".join(nodes) or "{ global: *; };"


def compile_c(source, *options):
    subprocess.run(["cc", "-fPIC", *options, "-x", "c", "-"], check=True, input=source, text=True)


def main():
    libraries = sorted(Path(sys.argv[1]).glob("*.so"))
    output = Path(sys.argv[2])
    output.mkdir(parents=True)
    symbols = find_symbols(libraries)
    for stem, file_name in find_file_names(libraries).items():
        source = source_of(stem, symbols[stem])
        if stem == "libcudart":
            continue
        script = output / f"{stem}.map"
        script.write_text(version_script_of(symbols[stem]))
        linking = f"-Wl,-soname,{file_name},--version-script,{script}"
        compile_c(source, "-shared", linking, "-o", output / file_name)


if __name__ == "__main__":
    main()

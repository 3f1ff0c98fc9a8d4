"""Makes the folder that puts one installation of PyTorch on the simulated GPU.

A program needs that folder on both LD_LIBRARY_PATH and PYTHONPATH, and a simulated CUDA runtime.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from . import libraries

_PACKAGE = Path(__file__).parent.absolute()


def _register_with_pytorch(output: Path) -> None:
    """PyTorch starts each entry point of this group as it is imported, in every process."""
    (output / _PACKAGE.name).symlink_to(_PACKAGE)
    metadata = output / "ullage_simulator-0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text(
        "Metadata-Version: 2.1\nName: ullage-simulator\nVersion: 0\n"
    )
    (metadata / "entry_points.txt").write_text(
        f"[torch.backends]\nullage = {_PACKAGE.name}:start\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog=_PACKAGE.name, description=__doc__)
    parser.add_argument("torch", type=Path, help="the torch folder of PyTorch's CUDA wheel")
    parser.add_argument("output", type=Path, help="the folder to make")
    arguments = parser.parse_args()
    if not (arguments.torch / "lib" / "libtorch_cuda.so").exists():
        parser.error(f"{arguments.torch} does not hold PyTorch's CUDA build")
    arguments.output.mkdir(parents=True)
    libraries.build(arguments.torch, arguments.output)
    _register_with_pytorch(arguments.output)


if __name__ == "__main__":
    main()

"""Building the shim on first use."""

import importlib
import os
import runpy
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import ullage
from facts import releases

RANK = """
import torch, ullage
print(ullage.install(allocator="ullage"), torch.ones(4).cuda().cpu().sum().item())
"""


def start_ranks(count, **variables):
    """Gives each one's output, and all that they said."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", RANK]
    ranks = [subprocess.Popen(command, env=os.environ | variables, **pipes) for _ in range(count)]
    outputs, said = zip(*(rank.communicate() for rank in ranks), strict=True)
    return list(outputs), "".join(said)


def test_eight_ranks_build_and_test_the_shim_once_and_a_later_rank_is_silent(tmp_path):
    cache = str(tmp_path / "a cache")
    outputs, said = start_ranks(8, XDG_CACHE_HOME=cache)
    assert outputs == ["ullage 4.0\n"] * 8, said
    assert said.count("ullage: building") == said.count("ullage: testing") == 1
    assert start_ranks(1, XDG_CACHE_HOME=cache, CXX="false") == (["ullage 4.0\n"], "")


def load(name):
    ullage.install()
    return importlib.import_module(f"_ullage_pytorch.{name}")


def test_waiting_ranks_share_a_failed_build_and_a_later_one_tries_again(tmp_path, capfd):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path)
    cache, failure = load("cache").Cache("name"), load("errors").UnavailableError
    said, reasons = [], []

    def wait():
        with pytest.raises(failure) as caught:
            cache.get("file", Path.touch)
        reasons.append(str(caught.value))

    waiter = threading.Thread(target=wait)

    def fail(path):
        path.write_text("half")
        waiter.start()
        while waiter.is_alive() and "waiting for another process" not in "".join(said):
            said.append(capfd.readouterr().err)
            time.sleep(0.05)
        raise failure("the disk is full")

    with pytest.raises(failure):
        cache.get("file", fail)
    waiter.join()
    assert reasons == ["the disk is full"]
    assert cache.get("file", lambda path: path.write_text("whole")).read_text() == "whole"


def supported_releases():
    (major, oldest), (_, newest) = releases.OLDEST, releases.NEWEST
    return [f"{major}.{minor}" for minor in range(oldest, newest + 1)]


def find_pytorch(release):
    home = os.environ.get("ULLAGE_PYTORCH_RELEASES") or pytest.skip("it needs other releases")
    folders = sorted(Path(home).glob(f"{release}.*/torch"))
    return folders[-1] if folders else pytest.skip(f"the headers of {release} are not installed")


@pytest.mark.parametrize("release", supported_releases())
def test_the_shim_compiles_and_links_with_no_warning(release, tmp_path):
    folder, compiler = find_pytorch(release), load("compiler")
    stamp = runpy.run_path(folder / "version.py")
    target = compiler.Target.of(folder, stamp["__version__"], stamp["cuda"])
    os.environ["CUDA_HOME"] = os.environ[f"ULLAGE_CUDA_{target.cuda_major}_HOME"]
    strict = ["-O0", "-Wall", "-Wextra", "-Woverloaded-virtual", "-Werror"]
    subprocess.run([*compiler.Build(target).command(tmp_path / "shim.so"), *strict], check=True)

    def symbols(kind, *libraries):
        table = subprocess.check_output(["nm", "-D", kind, "-j", *libraries], text=True)
        return {name for name in table.split() if "3c10" in name}

    offered = symbols("--defined-only", *folder.glob("lib/libc10*.so"))
    assert set() < symbols("--undefined-only", tmp_path / "shim.so") <= offered

"""The examples and links in the README and the docs.

test_installation.py follows the manual's ways to install, and tests/pytorch/test_examples.py runs
the examples that need PyTorch's CUDA build.
"""

import os
import pickle
import re

import pytest

from harness import ROOT, needs_linux, succeeded
from manual import PAGES, examples
from recordings import sample_snapshot

NEEDS_CUDA = {"docs/pytorch.md", "docs/replay.md"}


def pages_with(*languages):
    return [page for page in PAGES if examples(page, *languages)]


@pytest.mark.parametrize("page", [page for page in pages_with("python") if page not in NEEDS_CUDA])
def test_the_python_examples_run(ullage, page):
    assert succeeded(ullage.run(ullage.script("\n".join(examples(page, "python"))))).stdout != ""


@needs_linux("the drivers' doubles")
@pytest.mark.parametrize("page", pages_with("cpp"))
def test_the_cxx_examples_compile_and_run(ullage, build, doubles, tmp_path, page):
    lines = "\n".join(examples(page, "cpp")).splitlines()
    includes = [line for line in lines if line.startswith("#include")]
    body = [line for line in lines if line not in includes]
    (tmp_path / "main.cpp").write_text("\n".join([*includes, "int main() {", *body, "}"]))
    (library,) = build.glob("lib*/libullage.so")
    link = [library, f"-Wl,-rpath,{library.parent}"]
    succeeded(ullage.plain(["c++", "-std=c++20", f"-I{ROOT / 'include'}", "main.cpp", *link]))
    assert succeeded(ullage.plain(["./a.out"], environment=doubles())).stderr == ""


def commands_on(page):
    lines = "".join(examples(page, "sh", "console")).splitlines()
    return [line.removeprefix("$ ") for line in lines if re.match(r"(\$ .*)?ullage [a-z]+\b", line)]


@needs_linux("a managed `ullage run`")
@pytest.mark.parametrize("page", [page for page in PAGES if commands_on(page)])
def test_the_commands_run(ullage, tmp_path, page):
    failure = "MemoryError: Unable to allocate 7.45 GiB for an array"
    (tmp_path / "train.py").write_text(f"import numpy; numpy.ones(2**20); print({failure!r})")
    (tmp_path / "train.log").write_text(failure)
    (tmp_path / "snapshot.pickle").write_bytes(pickle.dumps(sample_snapshot().data()))
    path = os.pathsep.join([str(ullage.program.parent), str(ullage.python.parent), os.defpath])
    for command in commands_on(page):
        succeeded(
            ullage.plain(["bash", "-eo", "pipefail", "-c", command], environment={"PATH": path})
        )


def anchors_in(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_the_links_lead_somewhere(page):
    text = re.sub(r"^```.*?^```", "", (ROOT / page).read_text(), flags=re.M | re.S)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        assert not anchor or anchor in anchors_in(path), f"{target}#{anchor}"

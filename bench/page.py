"""Puts results into docs/benchmarks.md, where each part has its place between two comments."""

import json
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench.jobs import ROOT, Tools

PAGE = ROOT / "docs" / "benchmarks.md"
DEFAULT_ROUNDS = 5

# Samples by group and then by contender.
Panel = Mapping[str, Mapping[str, Sequence[float]]]


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.M)
    return f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else os.uname().machine}"


def with_results(page: str, part: str, results: str) -> str:
    opening = f"<!-- bench {part} -->\n"
    before, found, rest = page.partition(opening)
    _, closing, after = rest.partition("<!-- end -->\n")
    if not (found and closing):
        raise SystemExit(f"{PAGE} has no place for {part}")
    return f"{before}{opening}\n{results.strip()}\n\n{closing}{after}"


def store(part: str, results: str, *, rounds: int, has_snapshots: bool) -> None:
    inputs = "" if has_snapshots else ", without the snapshots"
    option = "" if rounds == DEFAULT_ROUNDS else f" --rounds {rounds}"
    source = f"*`./dev bench {part}{option}`, on {describe_machine()}{inputs}.*"
    PAGE.write_text(with_results(PAGE.read_text(), part, f"{results.strip()}\n\n{source}"))


def plot(tools: Tools, name: str, panels: Mapping[str, Panel]) -> None:
    """Bars show medians, and lines the range."""
    if tools.plotting_python is None:
        return
    path = PAGE.parent / "plots" / f"{name}.svg"
    path.parent.mkdir(exist_ok=True)
    command = [tools.plotting_python, ROOT / "bench" / "draw.py", path]
    subprocess.run(command, input=json.dumps(panels), text=True, check=True)
    print(f"\n![{'; '.join(panels)}](plots/{path.name})")

"""What spilling costs at half the live peak, and how fast a pause moves data."""

import json
import re
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench.jobs import MIB, ROOT, Allocator, Tools, finish, process_tree, read_if_alive
from bench.tables import print_table, print_target, show_progress, spread

DISK = "/var/tmp"


@dataclass
class Run:
    step_seconds: float
    checksum: str
    total_mib: int
    anonymous: int
    read_from_disk: int
    pool: dict[str, int]


def figure(pid: int, file: str, name: str) -> int:
    found = re.search(rf"^{name}:\s*(\d+)", read_if_alive(Path(f"/proc/{pid}/{file}")), re.M)
    return int(found[1]) if found else 0


def sample(tools: Tools, script: Path, *options: str) -> Run:
    peaks: Counter[str] = Counter()
    with tempfile.NamedTemporaryFile("r") as summary:
        job = tools.start(tools.ullage("--summary", summary.name, *options), script)
        while job.poll() is None:
            for pid in process_tree(job.pid):
                anonymous = figure(pid, "status", "RssAnon") * 1024
                peaks |= Counter(anonymous=anonymous, read=figure(pid, "io", "read_bytes"))
            time.sleep(0.02)
        result = json.loads(finish(job).splitlines()[-1])
        pool = json.load(summary)["devices"][0]
    return Run(
        result["median_step_s"],
        result["loss_checksum"],
        result["peak_rss_mib"],
        peaks["anonymous"],
        peaks["read"],
        pool,
    )


def measure(tools: Tools, script: Path, rounds: int) -> tuple[list[str], float]:
    """Gives a row, and the fall in anonymous memory as a share of what was spilled."""
    slowdowns = []
    for _ in range(rounds):
        free = sample(tools, script)
        budget = free.pool["live_peak_bytes"] // 2
        half = sample(tools, script, "--budget", str(budget), "--spill-dir", DISK)
        if half.checksum != free.checksum:
            raise SystemExit(f"{script.name} gave different losses when it spilled")
        slowdowns.append(half.step_seconds / free.step_seconds)
    spilled = half.pool["spilled_peak_bytes"]
    fall = free.anonymous - half.anonymous
    sizes = (budget, half.pool["reserved_peak_bytes"], spilled, fall, half.read_from_disk)
    row = [
        script.stem,
        *(f"{size / MIB:.0f}" for size in sizes),
        f"{half.total_mib} ({free.total_mib})",
        spread(slowdowns, 2),
    ]
    return row, fall / spilled


def run_spill(tools: Tools, scripts: Sequence[Path], rounds: int) -> None:
    results = []
    for script in scripts:
        show_progress(f"{script.stem}: spilling")
        results.append(measure(tools, script, rounds))
    show_progress("")
    header = ["MiB", "Budget", "Reserved", "Spilled", "Fall in RssAnon", "Read from disk"]
    header += ["Total RSS (without)", "Step time / without"]
    print_table(header, [row for row, _ in results])
    print_target("least fall in RssAnon / spilled", min(share for _, share in results), least=0.9)


def run_pause(tools: Tools) -> None:
    variables = {"PYTHONPATH": str(tools.build / "python"), "ULLAGE_SPILL_DIR": DISK}
    allocator = Allocator("ullage", tools.ullage().prefix, variables)
    result = tools.result(allocator, ROOT / "bench" / "cases" / "pause.py", DISK)
    comparisons = [
        ("pause", "`write` to a new file", ["write"]),
        ("resume", "`read` into new memory, and close", ["read", "close"]),
        ("resume", "`read` into memory that has pages", ["read again"]),
    ]
    rows = []
    shares = []
    for ours, name, parts in comparisons:
        pairs = [(each[ours], sum(each[part] for part in parts)) for each in result["trials"]]
        ratios = [plain / own for own, plain in pairs]
        rates = [result["size"] / median(times) / 1e9 for times in zip(*pairs, strict=True)]
        shares.append(median(ratios))
        rows.append([ours, name, *(f"{rate:.2f}" for rate in rates), spread(ratios, 2)])
    print_table(["Step", "Plain copy", "ullage, GB/s", "Plain, GB/s", "Speed / plain"], rows)
    print_target("slower of pause and resume / the same copy", min(shares[:2]), least=0.8)

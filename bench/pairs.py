"""The cost of an allocate-and-free pair, against VMA's virtual block."""

import json
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bench.jobs import Tools
from bench.tables import print_table, print_target, show_progress

CONTENDERS = ("ullage", "ullage_by_address", "vma")

# Nanoseconds for a pair, by scenario and then contender.
Costs = dict[str, dict[str, float]]


def measure(tools: Tools, scripts: Sequence[Path]) -> Costs:
    with tempfile.TemporaryDirectory() as folder:
        traces = [str(Path(folder, f"{script.stem}.trace")) for script in scripts]
        for script, trace in zip(scripts, traces, strict=True):
            show_progress(f"{script.stem}: recording")
            tools.result(tools.ullage("--record", trace), script)
        show_progress("replaying")
        command = [
            str(tools.build / "bin" / "ullage_pair_cost"),
            "--benchmark_format=json",
            "--benchmark_repetitions=9",
            "--benchmark_enable_random_interleaving=true",
            *traces,
        ]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    show_progress("")

    costs: Costs = {}
    for row in json.loads(output)["benchmarks"]:
        if row.get("aggregate_name") == "median":
            scenario, contender = row["run_name"].split("/")[:2]
            costs.setdefault(scenario, {})[contender] = 1e9 / row["items_per_second"]
    return dict(sorted(costs.items()))


def run(tools: Tools, scripts: Sequence[Path]) -> None:
    costs = measure(tools, scripts)
    rows = [
        [scenario, *(f"{cost[n]:.1f}" for n in CONTENDERS), f"{cost['ullage'] / cost['vma']:.2f}"]
        for scenario, cost in costs.items()
    ]
    print_table(["Pair, ns", "ullage", "ullage, freed by address", "VMA", "ullage / VMA"], rows)

    def growth(before: str, after: str) -> float:
        return costs[after]["ullage"] / costs[before]["ullage"]

    replays = [cost for scenario, cost in costs.items() if scenario.startswith("replay of")]
    print_target("worst replay / VMA", max(cost["ullage"] / cost["vma"] for cost in replays), 1)
    among = growth("replays among 1000 live", "replays among 100000 live")
    print_target("replays among 100,000 live blocks / 1,000", among, 2)
    print_target("1 GiB block / 2 MiB", growth("one block of 2 MiB", "one block of 1024 MiB"), 2)
    churn = growth("random frees among 1000 live", "random frees among 100000 live")
    print(f"- random frees among 100,000 live blocks / 1,000: {churn:.3f}")

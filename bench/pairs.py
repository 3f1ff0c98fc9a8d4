"""The cost of an allocate-and-free pair, against VMA's virtual block."""

import json
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bench.jobs import Tools
from bench.tables import print_figure, print_table, print_target, show_progress

CONTENDERS = {
    "ullage": "ullage",
    "ullage_by_address": "freed by address",
    "ullage_with_room": "given room",
    "vma": "VMA",
}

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
        [scenario, *(f"{cost[contender]:.1f}" for contender in CONTENDERS)]
        for scenario, cost in costs.items()
    ]
    print_table(["Pair, ns", *CONTENDERS.values()], rows)

    def worst_replay(contender: str) -> float:
        replays = (cost for scenario, cost in costs.items() if scenario.startswith("replay of"))
        return max(cost[contender] / cost["vma"] for cost in replays)

    def growth(scenario: str, before: int, after: int) -> float:
        return costs[scenario.format(after)]["ullage"] / costs[scenario.format(before)]["ullage"]

    print_target("worst replay / VMA, given room", worst_replay("ullage_with_room"), 1)
    print_target("worst replay / VMA, page moves included", worst_replay("ullage"), 1)
    print_target("1 GiB block / 2 MiB", growth("one block of {} MiB", 2, 1024), 2)
    among = "among 100,000 live blocks / 1,000"
    print_target(f"replays {among}", growth("replays among {} live", 1000, 100_000), 2)
    print_figure(f"random frees {among}", growth("random frees among {} live", 1000, 100_000))

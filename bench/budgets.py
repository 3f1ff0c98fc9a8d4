"""What a budget just above a script's live peak costs."""

import json
from collections.abc import Sequence
from pathlib import Path

from bench.jobs import MIB, Tools
from bench.tables import print_table, show_progress


def measure(tools: Tools, script: Path) -> list[str]:
    free_summary, free_output, _ = tools.summarised(script)
    live_peak = free_summary["devices"][0]["live_peak_bytes"]
    budget = int(1.03 * live_peak) + 16 * MIB
    summary, output, errors = tools.summarised(script, "--budget", str(budget))
    if summary["exit_code"] != 0:
        raise SystemExit(f"{script.name} did not fit in {budget} bytes:\n{errors}")

    free, tight = (json.loads(text.splitlines()[-1]) for text in (free_output, output))
    return [
        script.stem,
        f"{live_peak / MIB:.1f}",
        f"{free_summary['devices'][0]['reserved_peak_bytes'] / MIB:.1f}",
        f"{budget / MIB:.1f}",
        f"{summary['devices'][0]['reserved_peak_bytes'] / MIB:.1f}",
        f"{tight['median_step_s'] / free['median_step_s']:.2f}",
    ]


def run(tools: Tools, scripts: Sequence[Path]) -> None:
    rows = []
    for script in scripts:
        show_progress(f"{script.stem}: under a tight budget")
        rows.append(measure(tools, script))
    show_progress("")
    print_table(
        ["MiB", "Live", "Reserved", "Tight budget", "Reserved under it", "Step time / no budget"],
        rows,
    )

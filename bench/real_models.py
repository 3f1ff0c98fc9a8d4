"""Models from `transformers` and `torchvision`, and Accelerate's search for a batch size."""

import json
from pathlib import Path

from bench import steps
from bench.jobs import MIB, Tools

FOLDER = Path(__file__).parent / "models"
SCRIPTS = [
    FOLDER / f"{name}.py"
    for name in ("distilgpt2_fine_tune", "distilgpt2_generate", "resnet50_train")
]
BUDGET = "1GiB"


def find_batch_size(tools: Tools) -> None:
    summary, output, errors = tools.summarised(FOLDER / "batch_finder.py", "--budget", BUDGET)
    if summary["exit_code"] != 0:
        raise SystemExit(f"Accelerate found no batch size:\n{errors}")
    tried = json.loads(output.splitlines()[-1])["tried"]
    pool = summary["devices"][0]
    if len(tried) == 1 or pool["refusals"] == 0:
        raise SystemExit("Accelerate's first batch was not refused")
    print(
        f"- Within {BUDGET}, Accelerate went from a batch of {tried[0]} to {tried[-1]}, after "
        f"{pool['refusals']} refusals; the pool peaked at {pool['reserved_peak_bytes'] // MIB} MiB."
    )


def run(tools: Tools, peers: Path, rounds: int) -> None:
    # This goes first, since it downloads the model.
    find_batch_size(tools)
    steps.run(tools, SCRIPTS, peers, rounds, "models")

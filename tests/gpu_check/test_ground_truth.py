"""Saves PyTorch's own snapshots of the training jobs, to test predictions against."""

import itertools
import json
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parent.parent / "pytorch" / "jobs.py"


@pytest.fixture(scope="module")
def archive(pytestconfig):
    path = pytestconfig.getoption("results") / "snapshots.zip"
    with zipfile.ZipFile(path, "w") as packed:
        packed.write(SCRIPT, SCRIPT.name)
    return path


def live_peak(snapshot):
    signs = {"alloc": 1, "free_requested": -1}
    events = pickle.loads(snapshot.read_bytes())["device_traces"][0]
    return max(itertools.accumulate(signs.get(each["action"], 0) * each["size"] for each in events))


@pytest.mark.parametrize("expands", [False, True], ids=["default", "expandable"])
@pytest.mark.parametrize("name", ["transformer", "varying", "cnn"])
def test_a_snapshot_is_whole_and_ullage_reads_it(
    launch, note, archive, is_simulated, tmp_path, name, expands
):
    snapshot = tmp_path / f"{name}-{'expandable' if expands else 'default'}.pickle"
    arguments = [name, *(["--small"] if is_simulated else [])]
    settings = {"PYTORCH_CUDA_ALLOC_CONF": f"expandable_segments:{expands}"}
    command = [sys.executable, SCRIPT, *arguments, "--snapshot", snapshot]
    outcome = note(launch.output_of(*command, **settings))
    about = {"arguments": arguments, "settings": settings, "simulated": is_simulated, **outcome}
    with zipfile.ZipFile(archive, "a", zipfile.ZIP_DEFLATED) as packed:
        packed.write(snapshot, snapshot.name)
        packed.writestr(f"{snapshot.stem}.json", json.dumps(about))

    assert live_peak(snapshot) == outcome["requested_peak_bytes"]
    subprocess.run([launch.program, "replay", snapshot], check=True)

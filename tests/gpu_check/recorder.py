"""The pytest plugin through which `gpu-check` selects tests, and hears of each as it ends."""

import json
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--part", help="the name under which outcomes are recorded")
    parser.addoption("--results", type=Path, help="the folder for them")
    parser.addoption("--row", help="only the tests on this allocator, or with none: 'none'")


def _row_of(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return parameters.get("allocator", "none")


def pytest_collection_modifyitems(config, items):
    if row := config.getoption("row"):
        items[:] = [item for item in items if _row_of(item) == row]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.when == "call" or not report.passed:
        record = {
            "part": item.config.getoption("part"),
            "test": report.nodeid,
            "outcome": report.outcome,
            "seconds": report.duration,
            "figures": dict(report.user_properties),
            # pytest prints these only at its end, which a part that runs out of time never reaches.
            "reason": "\n".join([report.longreprtext, report.capstderr])[-20_000:].strip(),
        }
        with (item.config.getoption("results") / "tests.jsonl").open("a") as records:
            print(json.dumps(record), file=records)
    return report

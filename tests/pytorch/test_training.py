"""Real training, which needs real kernels."""

import json

import pytest

import allocators


def test_training_gives_the_same_losses_with_each_allocator(is_double, run_script):
    if is_double:
        pytest.skip("the double runs no kernel")
    runs = {}
    for name in allocators.NAMES:
        outcome = run_script("import training; training.main()", name)
        runs[name] = json.loads(outcome.stdout.splitlines()[-1])
    expected = runs["pytorch"]["eagerly"]
    assert expected[-1] < 0.9 * expected[0], "the network did not learn"
    for name, ways in runs.items():
        for way, losses in ways.items():
            assert losses == pytest.approx(expected, rel=0.01), f"{name}, {way}"

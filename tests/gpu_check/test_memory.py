"""Budgets, refusals, growth and sharing, against what the driver and NVML say."""

import pytest

MIB = 2**20
# NVML rounds, and counts the driver's own tables for memory that is mapped.
SLACK = 64 * MIB
managed = pytest.mark.parametrize("allocator", ["ullage", "native", "expandable"])


@managed
def test_a_budget_is_what_nvml_shows_when_it_is_full(launch, note, devices, allocator):
    budget = devices["cuda:0"]["total_bytes"] // 4
    outcome = note(launch(allocator, "fill_the_budget", f"--budget={budget}"))
    note({"budget_bytes": budget, "summary": launch.gpu_summary()})
    least = budget - outcome["block_bytes"] - 2 * SLACK
    assert least <= outcome["nvml_bytes"] <= budget + SLACK
    assert "ullage: The budget of" in outcome["refusal"]
    assert outcome["reported_total_bytes"] == budget
    assert outcome["reported_free_bytes"] <= budget - least


def test_a_refusal_of_more_than_is_left_does_no_harm(launch, note, allocator):
    outcome = note(launch(allocator, "ask_for_more_than_is_left"))
    assert outcome["was_refused"]
    assert outcome["gained_bytes"] <= 0
    assert outcome["damaged"] == 0


def test_a_refusal_comes_only_once_the_device_is_full(launch, note, allocator):
    outcome = note(launch(allocator, "fill_the_device"))
    assert outcome["granted_bytes"] > 0.95 * outcome["free_bytes"]
    assert outcome["refusal"].startswith("CUDA out of memory.")
    assert outcome["damaged"] == 0


def test_growth_to_most_of_the_device_is_all_given_back(launch, note, allocator):
    outcome = note(launch(allocator, "grow_and_shrink"))
    assert outcome["asked_bytes"] <= outcome["reserved_bytes"] < 1.05 * outcome["asked_bytes"]
    assert outcome["nvml_gain_bytes"] == pytest.approx(outcome["reserved_bytes"], rel=0.01)
    assert outcome["damaged"] == 0
    assert outcome["nvml_left_bytes"] < 4 * SLACK


@pytest.mark.parametrize("allocator", ["ullage", "native"])
def test_the_context_is_what_the_summary_puts_outside_the_pool(launch, note, allocator):
    outcome = note(launch(allocator, "measure_the_context", "--budget=90%"))
    summary = note(launch.gpu_summary())
    assert 0 < outcome["after_a_tensor_bytes"] <= outcome["after_cnn_bytes"]
    expected = pytest.approx(outcome["after_cnn_bytes"], abs=SLACK)
    assert summary["outside_pool_peak_bytes"] == expected


# PyTorch's expandable segments need a system call for this that many containers forbid.
@pytest.mark.parametrize("allocator", ["pytorch", "ullage", "native"])
def test_sharing_a_tensor_lets_another_process_read_and_write_it(launch, note, allocator):
    outcome = note(launch(allocator, "send_a_tensor"))
    assert outcome == {"receiver_saw": [7], "sender_sees": [-7], "neighbour_holds": [5]}

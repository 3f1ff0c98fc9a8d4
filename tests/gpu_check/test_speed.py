"""Figures to set side by side. What is checked is that each measured a job that worked."""


def test_step_time(launch, note, allocator):
    outcome = note(launch(allocator, "time_steps", names=["transformer", "varying", "cnn"])["runs"])
    for name, run in outcome.items():
        first, last = run["losses"]
        assert last < first, f"{name} did not learn"
        assert run["live_peak_bytes"] <= run["reserved_peak_bytes"]


def test_time_to_make_and_drop_a_tensor(launch, note, allocator):
    outcome = note(launch(allocator, "time_pairs"))
    assert outcome["live_bytes"] == 0 < outcome["reserved_peak_bytes"]


def test_smallest_limit(launch, note, allocator):
    outcome = note(launch(allocator, "find_smallest_limit", name="varying"))
    assert outcome["four_times_live_fits"]
    assert not outcome["half_of_live_fits"]
    assert outcome["smallest_limit_bytes"] >= outcome["live_peak_bytes"]

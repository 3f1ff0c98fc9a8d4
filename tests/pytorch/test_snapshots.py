"""Snapshots, and the history in them."""

import pickle

import pytest
import torch
from torch.cuda import _memory_viz, memory

from facts import Fact, has, needs
from tensors import (
    KIB,
    MIB,
    empty,
    keep_busy,
    live_blocks,
    release_everything,
    run_out_of_memory,
    statistic,
    total_memory,
)

pytestmark = pytest.mark.usefixtures("allocator")


def mixed_tensors():
    tensors = [empty(size) for size in (100, 700 * KIB, 3 * MIB + 1, 50 * MIB) * 3]
    with torch.cuda.stream(torch.cuda.Stream()):
        tensors += [empty(KIB), empty(5 * MIB)]
    del tensors[::3]
    return tensors


def record(**options):
    memory._record_memory_history(stacks="python", **options)


def history(*actions):
    entries = memory._snapshot()["device_traces"][0]
    return [entry for entry in entries if not actions or entry["action"] in actions]


def names_in(frames):
    return [frame["name"] for frame in frames]


def allocate_here(size):
    return empty(size)


def drop_here(tensors):
    tensors.clear()


def test_blocks_tile_their_segments():
    _tensors = mixed_tensors()
    end = 0
    for segment in sorted(torch.cuda.memory_snapshot(), key=lambda each: each["address"]):
        assert segment["address"] >= end
        end = segment["address"]
        for block in segment["blocks"]:
            assert block["address"] == end
            end += block["size"]
        assert end == segment["address"] + segment["total_size"]
        held = live_blocks([segment]).values()
        assert segment["allocated_size"] == sum(block["size"] for block in held)
    assert end > 0


def test_the_totals_are_those_of_the_statistics():
    _tensors = mixed_tensors()
    segments = torch.cuda.memory_snapshot()
    for field, group in [
        ("total_size", "reserved_bytes"),
        ("allocated_size", "allocated_bytes"),
        ("active_size", "active_bytes"),
        ("requested_size", "requested_bytes"),
    ]:
        assert sum(each[field] for each in segments) == statistic(f"{group}.all.current") > 0


def test_each_tensor_is_a_block():
    tensors = mixed_tensors()
    blocks = live_blocks(torch.cuda.memory_snapshot())
    sizes = {address: block["requested_size"] for address, block in blocks.items()}
    assert sizes == {tensor.data_ptr(): tensor.nbytes for tensor in tensors}


def test_a_block_that_waits_for_another_stream_is_shown_so():
    tensor, stream = empty(3 * MIB), torch.cuda.Stream()
    address = tensor.data_ptr()
    with torch.cuda.stream(stream):
        keep_busy()
    tensor.record_stream(stream)
    del tensor
    blocks = [block for each in torch.cuda.memory_snapshot() for block in each["blocks"]]
    states = {block["address"]: block["state"] for block in blocks}
    assert states[address] == "active_pending_free"


def test_there_is_no_history_unless_it_is_asked_for():
    _tensor = empty(MIB)
    assert not torch._C._cuda_isHistoryEnabled()
    assert history() == []


@pytest.mark.parametrize("has_started", [True, False], ids=["after-start", "before-start"])
def test_history_tells_a_tensors_life(has_started):
    if has_started:
        torch.cuda.init()
    record()
    assert torch._C._cuda_isHistoryEnabled()
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        address = allocate_here(3 * MIB + 1).data_ptr()
    entries = history("alloc", "free_requested", "free_completed")
    assert [entry["action"] for entry in entries] == ["alloc", "free_requested", "free_completed"]
    for entry in entries:
        assert (entry["addr"], entry["size"]) == (address, 3 * MIB + 1)
        assert entry["stream"] == stream.cuda_stream
    assert "allocate_here" in names_in(entries[0]["frames"])
    assert "allocate_here" not in names_in(entries[1]["frames"])
    assert 0 < entries[0]["time_us"] <= entries[1]["time_us"] <= entries[2]["time_us"]


def test_history_accounts_for_reserved_memory():
    def total(*actions):
        return sum(entry["size"] for entry in history(*actions))

    record()
    empty(50 * MIB)
    reserved = torch.cuda.memory_reserved()
    assert total("segment_alloc", "segment_map") == reserved
    release_everything()
    assert total("segment_free", "segment_unmap") == reserved


def test_history_has_failures_and_snapshots():
    record()
    run_out_of_memory()
    (failure,) = history("oom")
    assert failure["size"] > total_memory() >= failure["device_free"] > 0
    assert "run_out_of_memory" in names_in(failure["frames"])
    assert history("snapshot")


@pytest.mark.parametrize("enabled", ["state", "all"])
def test_a_live_block_knows_where_it_was_allocated(enabled):
    record(enabled=enabled)
    tensor = allocate_here(MIB)
    block = live_blocks(torch.cuda.memory_snapshot())[tensor.data_ptr()]
    assert "allocate_here" in names_in(block["frames"])
    if has(Fact.CONTEXT_OF_POINTER):
        assert "allocate_here" in names_in(memory._allocation_traceback(tensor.data_ptr()))


@pytest.mark.parametrize(
    ("context", "expected"),
    [
        (None, [None, None]),
        ("alloc", ["allocate_here"] * 2),
        ("all", ["allocate_here", "drop_here"]),
    ],
)
def test_context_says_whose_frames_an_entry_has(context, expected):
    record(context=context)
    drop_here([allocate_here(MIB)])
    entries = history("alloc", "free_requested")
    stacks = [names_in(entry.get("frames", [])) for entry in entries]
    places = [next((name for name in stack if name.endswith("_here")), None) for stack in stacks]
    assert places == expected


def test_max_entries_keeps_the_newest_in_order():
    record(max_entries=5)
    _tensors = [empty(size) for size in range(1, 13)]
    assert [entry["size"] for entry in history("alloc")][-4:] == [9, 10, 11, 12]
    assert len(history()) == 5


@needs(Fact.SKIPPED_ACTIONS)
def test_skipped_actions_are_left_out():
    record(skip_actions=["free_requested"])
    empty(MIB)
    actions = [entry["action"] for entry in history("alloc", "free_requested", "free_completed")]
    assert actions == ["alloc", "free_completed"]


def test_history_can_be_cleared_and_stopped():
    record()
    empty(1)
    record(clear_history=True)
    empty(2)
    assert [entry["size"] for entry in history("alloc")] == [2]
    memory._record_memory_history(None)
    empty(3)
    assert history("alloc") == []


@needs(Fact.USER_METADATA)
def test_entries_carry_the_users_metadata():
    record()
    memory._set_memory_metadata("forward")
    assert memory._get_memory_metadata() == "forward"
    empty(MIB)
    memory._set_memory_metadata("")
    empty(MIB)
    assert [entry["user_metadata"] for entry in history("alloc")] == ["forward", ""]


@needs(Fact.BLOCK_ANNOTATIONS)
def test_a_tensor_can_be_annotated():
    record()
    tensor = empty(MIB)
    memory._annotate_tensor(tensor[KIB:], "saved")
    (entry,) = history("annotate")
    assert (entry["addr"], entry["user_metadata"]) == (tensor.data_ptr(), "saved")


def test_named_ranges_are_kept_as_annotations():
    record(global_record_annotations=True)
    with torch.profiler.record_function("step"):
        empty(MIB)
    annotations = memory._snapshot()["external_annotations"]
    stages = [(each["name"], each["stage"]) for each in annotations]
    assert stages == [("step", "START"), ("step", "END")]


def test_pytorchs_viewer_reads_a_dump(tmp_path):
    record()
    _tensors = mixed_tensors()
    memory._dump_snapshot(tmp_path / "dump.pickle")
    snapshot = pickle.loads((tmp_path / "dump.pickle").read_bytes())
    assert "total_reserved" in _memory_viz.segsum(snapshot)
    assert "50.0MiB" in _memory_viz.trace(snapshot)


def test_the_profiler_sees_memory_come_and_go():
    _kept = empty(MIB)
    activities = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=activities, profile_memory=True) as profile:
        empty(4 * MIB)
    events = profile.profiler.kineto_results.events()
    taken, given = [event.nbytes() for event in events if event.name() == "[memory]"]
    assert taken == -given >= 4 * MIB

"""More than one device."""

import pytest
import torch

from tensors import KIB, MIB, empty, filled, holds, statistic

pytestmark = pytest.mark.usefixtures("allocator")


def need_two_devices():
    if torch.cuda.device_count() < 2:
        pytest.skip("it needs two devices")


def test_each_device_has_its_own_figures_and_fraction():
    need_two_devices()
    _tensor = empty(3 * MIB, "cuda:1")
    torch.cuda.set_per_process_memory_fraction(0.5, 1)
    assert statistic("requested_bytes.all.current", 1) == 3 * MIB
    assert statistic("reserved_bytes.all.peak", 0) == 0
    assert torch.cuda.get_per_process_memory_fraction(0) == 1.0
    assert [segment["device"] for segment in torch.cuda.memory_snapshot()] == [1]


def test_a_device_that_is_not_used_gets_no_context(double):
    torch.cuda.set_device(1)
    torch.cuda.memory._record_memory_history()
    assert holds(filled(3 * MIB, 7), 7)
    torch.cuda.memory_stats(0)
    torch.cuda.memory._snapshot()
    torch.cuda.empty_cache()
    assert double.contexts_created() == 1


def test_freeing_and_empty_cache_reach_a_device_that_is_not_current():
    need_two_devices()
    tensor = empty(3 * MIB, "cuda:1")
    tensor.record_stream(torch.cuda.Stream(1))
    del tensor
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved(1) == 0
    assert torch.cuda.current_device() == 0


@pytest.mark.parametrize(
    "_peer_access",
    [
        pytest.param(None, id="as-it-is"),
        pytest.param(None, id="no-peer-access", marks=pytest.mark.double("peer_access=0")),
    ],
)
def test_tensors_are_copied_between_devices(_peer_access):
    need_two_devices()
    # The first copy enables peer access, so later sizes need memory that is newer than that.
    for size in (KIB, 3 * MIB, 50 * MIB):
        there = filled(size, 7, "cuda:0").to("cuda:1")
        assert holds(there, 7)
        assert holds(there.to("cuda:0"), 7)


def test_a_peer_can_touch_memory_from_before_and_after_access_was_enabled():
    need_two_devices()
    if not torch.cuda.can_device_access_peer(0, 1):
        pytest.skip("the devices are not peers")
    before = filled(3 * MIB, 7, "cuda:1")
    empty(KIB, "cuda:0").to("cuda:1")
    after = filled(50 * MIB, 7, "cuda:1")
    for tensor in (before, after):
        # PyTorch takes this for the first device's own, and so works on it from there.
        storage = torch._C._construct_storage_from_data_pointer(
            tensor.data_ptr(), torch.device("cuda:0"), tensor.nbytes
        )
        empty(0, "cuda:0").set_(storage).zero_()
        torch.cuda.synchronize(0)
        assert holds(tensor, 0)

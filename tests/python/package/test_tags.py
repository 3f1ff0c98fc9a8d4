"""`ullage.tag`, `pause` and `resume`, on the host."""

import json

from harness import MIB, needs_linux, succeeded
from trace_reader import read_trace

pytestmark = needs_linux("a managed `ullage run`")


def test_two_models_take_turns_in_room_for_one(ullage):
    job = ullage.script("""
        import pytest, torch, ullage
        from torch import nn

        def trained(name):
            with ullage.tag(name):
                model = nn.Linear(2048, 2048, bias=False)
                model(torch.ones(4, 2048)).sum().backward()
            return model, model.weight.data_ptr(), model.weight.sum().item()

        first, address, total = trained("first")
        assert ullage.pause("first") >= 32 << 20
        second, _, _ = trained("second")
        with pytest.raises(ullage.OutOfMemoryError, match="cannot resume 'first' on host"):
            ullage.resume("first")

        ullage.pause("second", keep=False)
        del second
        ullage.resume("first")
        assert (first.weight.data_ptr(), first.weight.sum().item()) == (address, total)
        assert first.weight.grad.min() == first.weight.grad.max() == 4
    """)
    outcome = succeeded(ullage.run(job, "--budget=48MiB", "--record=run.trace"))
    assert outcome.pool["live_peak_bytes"] > 64 * MIB

    records = read_trace(ullage.folder / "run.trace")
    names = {each.id: each.name for each in records if each.kind == "tag"}
    large = [each for each in records if each.kind == "allocate" and each.size == 16 * MIB]
    assert [names[each.tag] for each in large] == ["first"] * 2 + ["second"] * 2

    # Only the refused resume needed both at once.
    (device,) = json.loads(ullage.call("explain", "run.trace", "--json").stdout)["devices"]
    assert 32 * MIB <= device["live_peak_bytes"] < 48 * MIB
    assert device["refusal"]["requested_bytes"] == 32 * MIB
    assert outcome.pool["refusals"] == 1


def test_tasks_whose_blocks_cross_leave_no_tag_behind(ullage):
    job = ullage.script("""
        import asyncio, numpy, ullage

        async def serve(turns):
            with ullage.tag("kv"):
                for _ in range(turns):
                    await asyncio.sleep(0)

        async def main():
            await asyncio.gather(serve(1), serve(2))

        asyncio.run(main())
        later = numpy.ones(8 << 20, "u1")
        print(ullage.pause("kv"))
    """)
    assert succeeded(ullage.run(job)).result == 0


def test_a_crash_after_a_pause_gets_a_hint(ullage):
    job = ullage.script("""
        import numpy, ullage
        with ullage.tag("kv"):
            cache = numpy.ones(8 << 20, "u1")
        ullage.pause("kv")
        cache.sum()
    """)
    assert "did it touch a paused tensor" in ullage.run(job).stderr


def test_a_tag_decorates_and_covers_numpy_and_buffers(ullage):
    job = ullage.script("""
        import numpy, ullage

        @ullage.tag("kv")
        def make():
            buffer = ullage.create_gpu_allocator().allocate((4 << 20,), "uint8")
            return numpy.full(8 << 20, 7, "u1"), buffer

        array, buffer = make()
        untagged = numpy.ones(16 << 20, "u1")
        released = ullage.pause("kv")
        assert untagged.all()
        ullage.resume("kv")
        assert (array == 7).all()
        print(released)
    """)
    assert 12 * MIB <= succeeded(ullage.run(job)).result <= 16 * MIB


def test_mistakes_are_errors(ullage):
    job = ullage.script("""
        import pytest, ullage
        with pytest.raises(ValueError, match="never used the tag 'kv'"):
            ullage.pause("kv")
        with pytest.raises(TypeError, match="a tag is a str, not int"):
            ullage.tag(1)
        with pytest.raises(ValueError, match="1 to 256 bytes"), ullage.tag(""):
            pass
        with pytest.raises(TypeError, match="cannot decorate <lambda>, which is a generator"):
            ullage.tag("kv")(lambda: (yield))

        import torch
        with pytest.raises(ullage.Error, match="would not reach PyTorch's"), ullage.tag("kv"):
            pass
    """)
    succeeded(ullage.plain(job))

"""`ullage.explain()`, in a process that recorded nothing."""

import textwrap

import pytest

from harness import MIB, succeeded

WEIGHTS = 6 * 512 * 512 * 4
LAYER_OUTPUT = 2048 * 512 * 4

PRELUDE = """
import json, torch, ullage
from torch.utils.checkpoint import checkpoint

def block():
    return torch.nn.Sequential(torch.nn.Linear(512, 512, bias=False), torch.nn.ReLU())

def show(found):
    cures = {cure.kind: cure.saved_bytes for cure in found.cures}
    holders = [holder.name for holder in found.holders]
    print(json.dumps({**found.parts, "cures": cures, "holders": holders, "text": repr(found)}))

model = torch.nn.Sequential(*(block() for _ in range(6)))
"""


def script(ullage, source):
    return ullage.script(PRELUDE + textwrap.dedent(source))


def test_each_byte_of_a_training_step_is_counted_once_under_its_role(ullage):
    command = script(
        ullage,
        """
        optimiser = torch.optim.Adam(model.parameters())
        model(torch.ones(1, 512)).sum().backward()
        optimiser.step()
        dataset = torch.ones(5 * 2**18)
        views = dataset[1:], dataset.numpy(), model[0][0].weight.t()
        lazy = torch.nn.LazyLinear(4), torch.empty(2**30, device="meta")
        loss = model(torch.ones(2048, 512)).sum()
        show(ullage.explain())
    """,
    )
    found = succeeded(ullage.plain(command)).result
    assert found["weights"] == found["gradients"] == WEIGHTS
    assert found["optimiser state"] == pytest.approx(2 * WEIGHTS, abs=100)
    assert found["activations"] == 7 * LAYER_OUTPUT
    assert found["other arrays"] == pytest.approx(5 * MIB, abs=100)
    assert {"dataset", "loss"} <= set(found["holders"]) and "model" not in found["holders"]

    savings = list(found["cures"].values())
    assert savings == sorted(savings, reverse=True)
    assert found["cures"]["accumulation"] == 7 * LAYER_OUTPUT // 2
    assert {"checkpointing", "autocast", "bfloat16", "free-gradients"} <= set(found["cures"])
    assert "no-grad" not in found["cures"]


def test_the_estimates_are_near_what_the_cures_save(ullage):
    command = script(
        ullage,
        """
        optimiser = torch.optim.SGD(model.parameters())

        def measure(forward):
            loss = forward(torch.ones(2048, 512)).sum()
            return ullage.explain()

        def with_half(batch):
            return model(batch[:1024].clone())

        def with_autocast(batch):
            with torch.autocast("cpu", dtype=torch.bfloat16):
                return model(batch)

        plain = measure(model)
        cured = {"accumulation": with_half, "autocast": with_autocast}
        promised = {cure.kind: cure.saved_bytes for cure in plain.cures}
        before = sum(plain.parts.values())
        saved = {name: before - sum(measure(way).parts.values()) for name, way in cured.items()}
        print(json.dumps({name: saved[name] / promised[name] for name in cured}))
    """,
    )
    for ratio in succeeded(ullage.plain(command)).result.values():
        assert ratio == pytest.approx(1, abs=0.1)


def test_explain_names_kept_losses_and_needless_graphs_and_recomputes_nothing(ullage):
    command = script(
        ullage,
        """
        calls = []
        def counted(batch):
            calls.append(1)
            return model(batch)

        checkpointed = checkpoint(counted, torch.ones(8, 512), use_reentrant=False)
        losses = [model(torch.ones(2048, 512)).sum() for _ in range(4)]
        show(ullage.explain())
        assert len(calls) == 1
        checkpointed.sum().backward()
    """,
    )
    found = succeeded(ullage.plain(command)).result
    assert found["cures"]["detach"] == 3 * 7 * LAYER_OUTPUT
    assert next(iter(found["cures"])) == "no-grad" and "accumulation" not in found["cures"]
    assert "losses: an autograd graph" in found["text"]


def test_the_terms_of_a_loss_are_not_kept_losses(ullage):
    command = script(
        ullage,
        """
        optimiser = torch.optim.SGD(model.parameters())
        def step():
            a, b, c = (head(torch.ones(2048, 512)).mean() for head in model[:3])
            return a, b, c, a + b + c

        kept = [step()]
        assert "detach" not in [cure.kind for cure in ullage.explain().cures]
        kept += [step(), step()]
        show(ullage.explain())
    """,
    )
    found = succeeded(ullage.plain(command)).result
    assert found["activations"] == 3 * 6 * LAYER_OUTPUT
    assert found["cures"]["detach"] == 2 * 6 * LAYER_OUTPUT
    assert "3 scalars each keep" in found["text"]


@pytest.mark.parametrize("batch", ["data[:8]", "data[800:808].detach()", "data[::2048]"])
def test_only_the_batch_of_a_preloaded_dataset_is_activations(ullage, batch):
    command = script(
        ullage,
        f"""
        optimiser = torch.optim.SGD(model.parameters())
        data = torch.ones(16384, 512)
        loss = model({batch}).sum()
        show(ullage.explain())
    """,
    )
    found = succeeded(ullage.plain(command)).result
    batch_size = 8 * 512 * 4
    assert found["activations"] == 7 * batch_size
    assert found["other arrays"] == pytest.approx(32 * MIB - batch_size, abs=100)
    assert "accumulation" not in found["cures"] and "data" in found["holders"]


def test_a_view_of_an_activation_counts_all_that_it_keeps_alive(ullage):
    command = script(
        ullage,
        """
        loss = model[0][0](torch.ones(2048, 512))[:, 0].sin().sum()
        show(ullage.explain())
    """,
    )
    assert succeeded(ullage.plain(command)).result["activations"] == 2 * LAYER_OUTPUT


def test_arrays_that_overlap_are_counted_once(ullage):
    command = script(
        ullage,
        """
        import numpy
        array = numpy.ones(2**22, dtype="f4")
        views = [torch.from_numpy(part) for part in (array[1024:], array[2048:], array[8:16])]
        show(ullage.explain())
    """,
    )
    assert succeeded(ullage.plain(command)).result["other arrays"] == 16 * MIB


def test_explain_asks_to_be_called_before_backward_only_if_it_was_not(ullage):
    command = script(
        ullage,
        """
        def asks():
            return "just before backward()" in repr(ullage.explain())

        answers = [asks()]
        loss = checkpoint(model, torch.ones(8, 512), use_reentrant=False).sum()
        answers.append(asks())
        loss.backward()
        print(json.dumps({"asks": [*answers, asks()]}))
    """,
    )
    assert succeeded(ullage.plain(command)).result["asks"] == [True, False, True]


def test_explain_works_in_the_handler_of_an_oom_and_afterwards_from_the_peak(ullage):
    command = script(
        ullage,
        """
        optimiser = torch.optim.SGD(model.parameters())
        try:
            model(torch.ones(8192, 512))
        except RuntimeError:
            assert ullage.explain().parts["activations"] >= 48 * 2**20
        else:
            raise SystemExit("it fitted")
        show(ullage.explain())
    """,
    )
    found = succeeded(ullage.run(command, "--budget", "96MiB")).result
    assert found["activations"] == 0 and found["cures"]["accumulation"] > 24 * MIB


def test_without_pytorch_it_counts_arrays_and_imports_nothing(ullage):
    command = ullage.script("""
        import sys, ullage
        print(ullage.explain())
        import numpy
        table = {"rows": numpy.ones(2**20)}
        print(ullage.explain("cpu"))
        assert "torch" not in sys.modules
    """)
    lines = succeeded(ullage.plain(command)).stdout.splitlines()
    assert lines[:2] == ["This process holds no arrays on host.", "host: 8.0 MiB live"]
    assert lines[-1] == "  table: 8.0 MiB"

"""Real PyTorch runs out of a real budget, and the toolkit gets it going again."""

import json

import pytest

from harness import MIB, succeeded

KERNEL_CLIENT = """
    import json, sys
    from jupyter_client.manager import start_new_kernel

    manager, client = start_new_kernel()
    outcomes = []
    for cell in json.load(sys.stdin):
        shown = []
        def note(message):
            shown.append(message["content"].get("data", {}).get("text/plain", ""))
            shown.append(message["content"].get("text", "").strip())
        reply = client.execute_interactive(cell, output_hook=note, timeout=200)["content"]
        outcomes.append(reply.get("evalue") or "".join(shown))
    client.stop_channels()
    manager.shutdown_kernel(now=True)
    print(json.dumps(outcomes))
"""


@pytest.mark.parametrize("scoped", [False, True])
def test_fit_batch_frees_the_failed_attempt_first(ullage, scoped):
    command = ullage.script(f"""
        import contextlib, json, weakref, torch, ullage
        attempts, log = [], []

        @ullage.fit_batch
        def step(batch_size):
            log.append([batch_size, any(each() is not None for each in attempts)])
            held = torch.ones(40 * 2**20, dtype=torch.uint8)
            attempts.append(weakref.ref(held))
            return len(torch.ones(batch_size * 2**20, dtype=torch.uint8))

        with ullage.budget("64MiB") if {scoped} else contextlib.nullcontext():
            print(json.dumps([step(64), log]))
    """)
    outcome = succeeded(ullage.run(command, *([] if scoped else ["--budget", "64MiB"])))
    assert outcome.result == [16 * MIB, [[64, False], [32, False], [16, False]]]
    assert outcome.pool["refusals"] == 2 and outcome.pool["reserved_peak_bytes"] <= 64 * MIB
    assert outcome.stderr.count("step ran out of memory with batch_size=") == 2


def test_after_an_oom_inside_backward_the_next_step_runs(ullage):
    command = ullage.script("""
        import json, traceback, torch, ullage
        weight = torch.ones(1024, requires_grad=True)
        optimiser = torch.optim.SGD([weight], lr=1.0)

        def step(rows):
            optimiser.zero_grad()
            loss = (torch.ones(rows, 1024) * weight).exp().mean()
            loss.backward()
            optimiser.step()

        kept = None
        try:
            with ullage.gpu_memory_guard():
                step(5000)
        except RuntimeError as error:
            kept = error
        names = [frame.name for frame in traceback.extract_tb(kept.__traceback__)]
        left = ullage.get_gpu_memory_info(device="cpu")["allocated_mb"]
        step(3000)
        print(json.dumps([ullage.is_oom(kept), "backward" in names, left, weight[0].item()]))
    """)
    is_oom, in_backward, left_mb, weight = succeeded(
        ullage.run(command, "--budget", "64MiB")
    ).result
    assert is_oom and in_backward and left_mb < 1
    assert weight == pytest.approx(1 - 2.718282 / 1024)


def test_in_a_real_kernel_recover_returns_a_failed_cells_memory(ullage):
    allocate = "torch.ones({} * 2**20, dtype=torch.uint8)".format
    allocated = "ullage.get_gpu_memory_info(device='cpu')['allocated_mb']"
    cells = [
        f"import torch, ullage; net = torch.nn.Linear(1024, 1024); cuts = [{allocate(2)}[1:]] * 2",
        "1",
        "2",
        allocate(6),
        f"def train(): held = {allocate(40)}; (lambda: (held, {allocate(30)}))()",
        "train()",
        f"print(round({allocated}))",
        "found = ullage.recover()\nfound",
        f"round({allocated}), round(found.freed_bytes / 2**20 / 10), len({allocate(40)})",
        "%reset -f out",
        f"ullage.recover(); round({allocated})",
    ]
    private = {"IPYTHONDIR": str(ullage.folder), "JUPYTER_DATA_DIR": str(ullage.folder)}
    command = ullage.script(KERNEL_CLIENT)
    outcome = ullage.run(command, "--budget", "64MiB", stdin=json.dumps(cells), environment=private)
    *_, failure, stuck, report, after, _, after_reset = succeeded(outcome).result
    assert "can't allocate memory" in failure
    assert (stuck, after, after_reset) == ("52", f"(12, 4, {40 * MIB})", "6")
    assert report.splitlines()[1:] == [
        "  Out[4]: 6.0 MiB on host",
        "  net: 4.0 MiB on host",
        "  cuts: 2.0 MiB on host",
        "To drop the stored outputs, run `%reset -f out` and then this again.",
    ]


def test_at_a_prompt_recover_frees_the_error_and_names_what_is_left(ullage):
    session = """
import numpy, torch, ullage
def fail(): held = torch.ones(80 * 2**20, dtype=torch.uint8); 1 / 0

array = numpy.ones(3 * 2**20, "uint8")[:5]
weight = torch.ones(2**20, requires_grad=True)
losses = {"last": (weight * 2).sum()}
weight.sum().backward()
buffer = ullage.GpuMemoryAllocator("cpu").allocate([2**19], "float32")
odd = torch.eye(2).to_sparse(), torch.eye(2).to_sparse_csr(), torch.empty(2**30, device="meta")
class Cache: held = {"long": [[i] for i in range(300_000)], "near": torch.ones(2**18)}

fail()
found = ullage.recover()
print(found.freed_bytes // 2**20 >= 70, [tuple(holder) for holder in found.holders])
"""
    process = ullage.start([ullage.python, "-i"])
    assert succeeded(ullage.finish(process, session)).stdout.strip() == "True " + str(
        [
            ("weight", "host", 8 * MIB, False),
            ("array", "host", 3 * MIB, False),
            ("buffer", "host", 2 * MIB, False),
            ("Cache", "host", MIB, False),
            ("losses", "host", 4, True),
        ]
    )

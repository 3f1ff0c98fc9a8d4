"""`ullage.install` on the builds of PyTorch that are not for CUDA."""

import sys
import textwrap

import pytest

from harness import succeeded

# The little of `torch` that the native mode uses.
STAND_IN = """
import sys
from types import ModuleType, SimpleNamespace as Names

fractions = {{}}
started = []
torch = sys.modules["torch"] = ModuleType("torch")
torch.__version__ = "2.16.0"
torch.version = Names(cuda=None, hip="7.0" if {kind!r} == "hip" else None)
torch._C = Names(_has_xpu={kind!r} == "xpu")
torch.backends = Names(mps=Names(is_available=lambda: {kind!r} == "metal"))
torch.mps = Names(
    recommended_max_memory=lambda: 16 << 30,
    set_per_process_memory_fraction=lambda fraction: fractions.update({{0: fraction}}),
)
for prefix in ("cuda", "xpu"):
    gpus = sys.modules[f"torch.{{prefix}}"] = Names(
        is_initialized=lambda: False,
        _lazy_call=started.append,
        device_count=lambda: 2,
        memory_reserved=lambda index: 0,
        get_device_properties=lambda index: Names(total_memory=16 << 30),
        get_allocator_backend=lambda: "native",
        OutOfMemoryError=type("OutOfMemoryError", (RuntimeError,), {{}}),
    )
    setattr(torch, prefix, gpus)
prefix = "xpu" if {kind!r} == "xpu" else "cuda"
set_fraction = lambda value, index: fractions.update({{index: value}})
setattr(torch._C, f"_{{prefix}}_setMemoryFraction", set_fraction)

import ullage
"""

MESSAGE = (
    "{} out of memory. Tried to allocate 2.00 GiB. GPU 1 has a total capacity of 16.00 GiB of "
    "which 13.00 GiB is free. Of the allocated memory 3.00 GiB is allocated by PyTorch, and "
    "0 bytes is reserved by PyTorch but unallocated."
)


def run(ullage, kind, source):
    script = STAND_IN.format(kind=kind) + textwrap.dedent(source)
    return succeeded(ullage.plain([sys.executable, "-c", script]))


@pytest.mark.parametrize("kind", ["hip", "xpu"])
def test_rocm_and_xpu_get_the_budget_and_the_cause(ullage, kind):
    source = f"""
        print(ullage.install({{"{kind}:1": "4GiB"}}, allocator="ullage"))
        started[0]()
        print(fractions)
        print(torch.cuda.OutOfMemoryError({MESSAGE.format(kind.upper())!r}))
    """
    outcome = run(ullage, kind, source)
    allocator, fractions, _, cause = outcome.stdout.splitlines()
    assert (allocator, fractions) == ("native", "{1: 0.25}")
    assert cause.startswith("ullage: The budget of 4.00 GiB ran out")
    assert "ullage's serves only CUDA" in outcome.stderr


@pytest.mark.parametrize(("budget", "fraction"), [("4GiB", 0.25), ("50%", 0.5), ("1TiB", 2.0)])
def test_mps_gets_the_budget(ullage, budget, fraction):
    outcome = run(ullage, "metal", f"ullage.install({budget!r}); print(fractions[0])")
    assert float(outcome.stdout) == fraction


def test_with_no_gpu_install_says_that_the_budget_binds_nothing(ullage):
    source = "import ullage; print(ullage.install('1GiB'))"
    outcome = succeeded(ullage.plain([sys.executable, "-c", source]))
    assert outcome.stdout == "native\n"
    assert "this budget binds nothing" in outcome.stderr


def test_an_allocator_that_does_not_exist_is_refused():
    import ullage

    with pytest.raises(ValueError, match="'expandable' or 'ullage', not 'rmm'"):
        ullage.install(allocator="rmm")

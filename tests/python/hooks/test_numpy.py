"""Real NumPy under `ullage run`: its large arrays come from the pool, and behave as before."""

import textwrap

from harness import MIB, needs_linux, succeeded
from trace_reader import read_trace

pytestmark = needs_linux("a managed `ullage run`")

PREAMBLE = """
import resource
import numpy as np
MIB = 2**20

def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
"""
ONE_ARRAY = "import numpy; numpy.ones(3 * 2**20, 'u1')"


def run(ullage, source, *options):
    return succeeded(ullage.run(ullage.script(PREAMBLE + textwrap.dedent(source)), *options))


def live_peaks(outcome):
    return [pool["live_peak_bytes"] for pool in outcome.summary["devices"]]


def test_large_arrays_come_from_the_pool_and_go_back(ullage):
    source = """
        small = np.ones(MIB - 1, "u1")
        held = np.ones(MIB, "u1")
        for make in (np.empty, np.zeros, np.ones):
            make(30 * MIB, "u1")
    """
    pool = run(ullage, source).pool
    assert (pool["allocations"], pool["live_peak_bytes"]) == (4, 31 * MIB)


def test_small_arrays_make_no_pool(ullage):
    assert "managed nothing" in run(ullage, "np.ones(MIB - 1, 'u1')").stderr


def test_past_the_budget_numpy_raises_its_usual_error_and_the_job_goes_on(ullage):
    source = """
        held = np.ones(40 * MIB, "u1")
        small = np.ones(10, "u1")
        for attempt in (
            lambda: np.empty(30 * MIB, "u1"),
            lambda: np.zeros(30 * MIB, "u1"),
            lambda: small.resize(30 * MIB, refcheck=False),
            lambda: held.resize(70 * MIB, refcheck=False),
        ):
            try:
                attempt()
            except MemoryError as error:
                print(error)
        assert (held.sum(), small.sum()) == (40 * MIB, 10)
        del held
        np.ones(64 * MIB, "u1")
    """
    outcome = run(ullage, source, "--budget", "64MiB")
    assert outcome.stdout.startswith("Unable to allocate 30.0 MiB for an array")
    assert len(outcome.stdout.splitlines()) == outcome.pool["refusals"] == 4
    assert "refused 4 requests" in outcome.stderr


def test_an_absurd_array_is_a_memory_error(ullage):
    source = """
        for make in (np.empty, np.zeros):
            for size in (2**45, 2**63 - 1):
                try:
                    make(size, "u1")
                except MemoryError:
                    print("refused")
    """
    assert run(ullage, source).stdout == "refused\n" * 4


def test_zeros_are_zero_on_reused_pages_and_spare_their_neighbours(ullage):
    source = """
        for size in (MIB, MIB + 1, 5 * MIB + 4097, 32 * MIB, 40 * MIB + 3):
            before, dirty, after = (np.empty(size, "u1") for _ in range(3))
            before[:] = after[:] = dirty[: size // 3] = dirty[-100:] = 255
            del dirty
            assert not np.zeros(size, "u1").any()
            assert before.min() == after.min() == 255
    """
    run(ullage, source)


def test_untouched_arrays_take_no_memory(ullage):
    source = """
        before = peak_mib()
        huge = [make(1024 * MIB, "u1") for make in (np.zeros, np.empty)]
        many = [np.zeros(3 * MIB + 5, "u1") for _ in range(200)]
        print(peak_mib() - before)
    """
    assert run(ullage, source).result < 16


def test_resizing_keeps_the_contents_in_both_directions(ullage):
    source = """
        pattern = np.random.default_rng(0).integers(1, 256, 20 * MIB, "u1")
        array = pattern[:100].copy()
        for size in (MIB, MIB + 1, MIB + 9, 20 * MIB, 19 * MIB, 20 * MIB, 3 * MIB, 500, 2 * MIB, 0):
            kept = min(size, array.size)
            array.resize(size, refcheck=False)
            assert (array[:kept] == pattern[:kept]).all() and not array[kept:].any()
            array[:] = pattern[:size]
        del pattern
        np.ones(96 * MIB, "u1")
    """
    assert live_peaks(run(ullage, source)) == [96 * MIB]


def test_readers_that_grow_their_array_work_in_few_moves(ullage):
    source = """
        count = 400_000
        with open("numbers.txt", "w") as file:
            file.writelines(f"{number}\\n" for number in range(count))
        for array in (
            np.fromiter((number for number in range(count)), "i8"),
            np.fromfile("numbers.txt", "i8", sep=" "),
            np.loadtxt("numbers.txt", "i8"),
        ):
            assert array.tolist() == list(range(count))
    """
    run(ullage, source, "--record=run.trace")
    events = read_trace(ullage.folder / "run.trace")
    assert 1 <= len({each.address for each in events if each.kind == "allocate"}) < 20


def test_growing_an_array_does_not_hold_it_twice(ullage):
    source = """
        array = np.ones(100 * MIB, "u1")
        before = peak_mib()
        array.resize(101 * MIB, refcheck=False)
        print(peak_mib() - before)
    """
    assert run(ullage, source).result < 20


def test_every_thread_uses_the_pool_whichever_imports_numpy(ullage):
    command = ullage.script("""
        from concurrent.futures import ThreadPoolExecutor

        def work(value):
            import numpy
            for _ in range(20):
                array = numpy.zeros(2**20, "u1")
                array += value
                assert array.min() == array.max() == value

        with ThreadPoolExecutor(4) as threads:
            list(threads.map(work, range(8)))
        work(9)
    """)
    assert succeeded(ullage.run(command)).pool["allocations"] == 180


def test_a_fork_has_its_own_arrays(ullage):
    source = """
        import os
        inherited = np.ones(8 * MIB, "u1")
        if os.fork() == 0:
            inherited.resize(16 * MIB, refcheck=False)
            assert inherited.sum() == 8 * MIB
            del inherited
            os._exit(int(np.zeros(32 * MIB, "u1").any()))
        assert os.wait()[1] == 0
        assert inherited.min() == 1
    """
    assert live_peaks(run(ullage, source)) == [8 * MIB, 32 * MIB]


def test_it_follows_children_however_python_is_started(ullage):
    (ullage.folder / "sitecustomize.py").write_text("import numpy; print('customised')")
    script = 'set -e; PYTHONPATH=. "$0" -c "$1"; "$0" -I -c "$1"; "$0" -X dev -c "$1"'
    outcome = succeeded(ullage.run(["sh", "-c", script, ullage.python, ONE_ARRAY]))
    assert outcome.stdout == "customised\n"
    assert [peak // MIB for peak in live_peaks(outcome)] == [3] * 3


def test_a_python_that_does_not_import_numpy_is_left_alone(ullage):
    command = [ullage.python, "-c", "import sys; print(sys.path, sys.meta_path[1:], *sys.modules)"]
    assert succeeded(ullage.run(command)).stdout == ullage.plain(command).stdout


def test_when_the_library_cannot_be_loaded_numpy_goes_on(ullage):
    source = f"{ONE_ARRAY}; numpy.zeros(2**20).resize(2**21, refcheck=False)"
    outcome = ullage.run(["env", "ULLAGE_RUN_LIBRARY=/gone.so", ullage.python, "-c", source])
    assert "managed nothing" in succeeded(outcome).stderr


def test_an_array_made_before_pytorch_loads_shares_its_pool_and_cxx_runtime(ullage):
    command = ullage.script("""
        import numpy
        array = numpy.ones(30 * 2**20, "u1")
        import torch
        assert (torch.from_numpy(array) + 1).numpy().min() == 2
        print({line.split()[-1] for line in open("/proc/self/maps") if "libstdc++" in line})
    """)
    outcome = succeeded(ullage.run(command))
    assert outcome.stdout == ullage.plain(command).stdout
    assert outcome.pool["live_peak_bytes"] // MIB == 60

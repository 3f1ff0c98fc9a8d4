"""With no option, a job holds no more memory under `ullage run` than it does alone."""

import textwrap

import pytest

from harness import MIB, needs_linux, succeeded

pytestmark = needs_linux("a managed `ullage run`")

PREAMBLE = """
import ctypes, os, resource, subprocess, sys, time, numpy
MIB = 2**20

def private_mib(pid="self"):
    with open(f"/proc/{pid}/status") as status:
        return next(int(line.split()[1]) for line in status if "RssAnon" in line) // 1024

def churn(mib, times=3):
    for _ in range(times):
        numpy.ones(mib * MIB, "u1")

def falls_below(mib, pid="self", seconds=30):
    end = time.monotonic() + seconds
    while private_mib(pid) >= mib and time.monotonic() < end:
        sum(range(10_000))
    return private_mib(pid) < mib
"""


def script(ullage, source):
    return ullage.script(PREAMBLE + textwrap.dedent(source))


def run(ullage, source, *options, **process_options):
    return succeeded(ullage.run(script(ullage, source), *options, **process_options))


@pytest.mark.parametrize(
    "source",
    [
        "import torch; held = torch.empty(16, 16, 4096, 64); held[:, :, :16] = 1",
        "import torch; held = [torch.empty(1 << 17) for _ in range(500)]; "
        "[t[:1].zero_() for t in held]",
        "held = [numpy.zeros(3 * MIB, 'u1') for _ in range(100)]; [a[:1].fill(1) for a in held]",
        "churn(100); held = numpy.zeros((256, 2 * MIB), 'u1'); held[:, 0] = 1; churn(100)",
    ],
    ids=["cache", "small-tensors", "masks", "after-dense-work"],
)
def test_barely_written_blocks_cost_what_they_cost_alone(ullage, source):
    command = script(ullage, source + "\nprint(resource.getrusage(0).ru_maxrss // 1024)")
    environment = {"NUMPY_MADVISE_HUGEPAGE": "0"}
    alone = succeeded(ullage.plain(command, environment=environment)).result
    assert succeeded(ullage.run(command, environment=environment)).result <= 1.05 * alone + 16


def test_a_peak_that_comes_once_goes_back_as_it_is_freed(ullage):
    assert run(ullage, "churn(300, times=1); print(private_mib())").result < 64


def test_idle_pages_go_back_even_while_the_process_is_busy(ullage):
    run(ullage, "churn(300); assert falls_below(64)")


def test_a_parent_gives_its_idle_pages_to_a_child_that_grows(ullage):
    # The parent uses its pages again and again, so they never grow old.
    source = """
        if len(sys.argv) > 1:
            held = numpy.ones(300 * MIB, "u1")
            sys.exit(not falls_below(100, os.getppid(), seconds=1))
        churn(300)
        assert private_mib() > 300
        subprocess.run([sys.executable, sys.argv[0], "child"], check=True)
    """
    run(ullage, source)


@pytest.mark.parametrize(("limit", "field"), [("DATA", "VmData"), ("AS", "VmSize")])
@pytest.mark.parametrize("options", [(), ("--budget=4GiB",)])
def test_a_job_that_fits_a_ulimit_alone_still_fits(ullage, limit, field, options):
    source = f"""
        import mmap
        with open("/proc/self/status") as status:
            mapped = next(int(line.split()[1]) for line in status if "{field}" in line) << 10
        churn(200)
        resource.setrlimit(resource.RLIMIT_{limit}, (mapped + 560 * MIB,) * 2)
        churn(200)
        mmap.mmap(-1, 450 * MIB, mmap.MAP_PRIVATE).close()
        bytearray(450 * MIB)
    """
    run(ullage, source, *options, environment={"OMP_NUM_THREADS": "1"})


@pytest.mark.parametrize("options", [(), ("--budget=20MiB",)])
def test_the_bytes_around_a_block_can_be_read(ullage, options):
    source = """
        import torch
        array, tensor = numpy.ones(12 * MIB, "u1"), torch.ones(MIB)
        for start, size in ((array.ctypes.data, array.nbytes), (tensor.data_ptr(), tensor.nbytes)):
            ctypes.string_at(start - 64, 64), ctypes.string_at(start + size, 64)
    """
    run(ullage, source, *options)


def test_an_extension_may_free_or_resize_an_arrays_memory(ullage):
    source = """
        for libc in (ctypes.CDLL(None), ctypes.CDLL("libc.so.6")):
            libc.realloc.restype = ctypes.c_void_p
            array = numpy.ones(8 * MIB, "u1")
            address = ctypes.c_void_p(array.ctypes.data)
            OWNS_DATA, FLAGS_OFFSET = 4, 64
            ctypes.c_int.from_address(id(array) + FLAGS_OFFSET).value &= ~OWNS_DATA
            del array
            libc.free(ctypes.c_void_p(libc.realloc(address, ctypes.c_size_t(16 * MIB))))
    """
    assert run(ullage, source).pool["live_peak_bytes"] == 16 * MIB


def test_a_fork_finds_no_thread_of_ours(ullage):
    source = """
        for _ in range(20):
            churn(40)
            assert len(os.listdir("/proc/self/task")) == 2
            if os.fork() == 0:
                os._exit(0)
            assert len(os.listdir("/proc/self/task")) == 1
            os.wait()
    """
    run(ullage, source, environment={"OMP_NUM_THREADS": "1"})


def test_forks_that_have_ended_leave_no_files_and_no_lines(ullage):
    source = """
        kept = numpy.ones(2 * MIB, "u1")
        for _ in range(200):
            os.wait() if os.fork() else os._exit(0)
        end = time.monotonic() + 30
        while len(os.listdir(os.environ["ULLAGE_RUN_FOLDER"])) > 5:
            assert time.monotonic() < end
            time.sleep(0.05)
    """
    assert len(run(ullage, source).summary["devices"]) == 1


def test_zeros_take_no_memory_where_every_page_is_called_present(ullage):
    as_on_gvisor = """
        #include <string.h>
        extern "C" int mincore(void*, size_t size, unsigned char* states) {
          memset(states, 1, (size + 4095) / 4096);
          return 0;
        }
    """
    preload = ullage.compile("gvisor.so", as_on_gvisor, "-shared", "-fPIC")
    source = "held = [numpy.zeros(16 * MIB, 'u1') for _ in range(20)]; print(private_mib())"
    assert run(ullage, source, environment={"LD_PRELOAD": str(preload)}).result < 64


def test_a_dense_tensor_earns_no_huge_pages_for_a_sparse_one_from_another_line(ullage):
    source = """
        import resource, torch
        for _ in range(2):
            torch.ones(50 << 20)
        cache = torch.empty(50 << 20)
        cache[:: 1 << 18] = 1
        torch.ones(50 << 20)
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    """
    job = ullage.script(source)
    assert succeeded(ullage.run(job)).result <= 1.05 * ullage.plain(job).result + 16

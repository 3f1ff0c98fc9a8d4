"""Programs in C and C++ under `ullage run`: they are served, and none works worse than alone."""

import re
import signal

import pytest

from harness import MIB, needs_linux, succeeded
from trace_reader import read_trace

pytestmark = needs_linux("a managed `ullage run`")

HEADERS = """
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#define MIB ((size_t)1 << 20)
"""

# It never frees, and crashes on a block that is not its own, as a real allocator would.
ALLOCATOR = """
static char heap[256 * MIB] __attribute__((aligned(4096)));
static size_t used;
static size_t* header(void* block) {
  assert((char*)block > heap && (char*)block < heap + sizeof heap);
  return (size_t*)block - 2;
}
static void* take(size_t size) {
  char* block = heap + __atomic_fetch_add(&used, (size + 31) / 16 * 16, __ATOMIC_RELAXED) + 16;
  *header(block) = size;
  return block;
}
extern "C" {
void* malloc(size_t size) noexcept { return take(size); }
void* calloc(size_t count, size_t size) noexcept { return take(count * size); }
void free(void* block) noexcept { if (block) header(block); }
size_t malloc_usable_size(void* block) noexcept { return *header(block); }
void* realloc(void* block, size_t size) noexcept {
  if (!block) return take(size);
  return memcpy(take(size), block, *header(block) < size ? *header(block) : size);
}
int is_mine(void* block) { return (char*)block > heap && (char*)block < heap + sizeof heap; }
}
void* operator new(size_t size) { return take(size); }
void operator delete(void* block) noexcept { if (block) header(block); }
void operator delete(void* block, size_t) noexcept { if (block) header(block); }
"""


def program(ullage, source, *flags, name="job"):
    return ullage.compile(name, HEADERS + source, *flags)


def library(ullage, name, source, *flags):
    return program(ullage, source, "-shared", "-fPIC", *flags, name=name)


def test_every_function_of_the_family_is_served_and_keeps_its_contract(ullage):
    source = """
        int main() {
          void* aligned = NULL;
          assert(posix_memalign(&aligned, 4 * MIB, MIB) == 0);
          assert((uintptr_t)aligned % (4 * MIB) == 0);
          assert(posix_memalign(&aligned, 24, MIB) == EINVAL);
          void* blocks[] = {aligned, malloc(MIB), calloc(MIB, 1), realloc(NULL, MIB), valloc(MIB),
                            pvalloc(MIB - 1), memalign(64, MIB), aligned_alloc(64, MIB),
                            reallocarray(NULL, MIB, 1), operator new(MIB), malloc(MIB - 1)};
          for (char* block : (char*(&)[11])blocks) {
            assert(malloc_usable_size(block) >= MIB - 1);
            memset(block, 1, malloc_usable_size(block));
          }
          errno = EDOM;
          for (void* block : blocks) free(block);
          assert(errno == EDOM);
          assert(!malloc(SIZE_MAX / 4) && errno == ENOMEM && !calloc(SIZE_MAX / 2, 4));
          assert(!realloc(malloc(2 * MIB), 0));
          char* zeros = (char*)calloc(MIB - 5, 3);
          assert(!memchr(zeros, 1, 3 * MIB - 15));
        }
    """
    pool = succeeded(ullage.run([program(ullage, source, "-w")])).pool
    assert (pool["allocations"], pool["live_peak_bytes"]) == (12, 10 * MIB)


def test_a_block_grows_without_a_copy_and_counts_once(ullage):
    source = """
        int main() {
          char* block = (char*)malloc(100);
          strcpy(block, "start");
          for (size_t size = 2 * MIB; size <= 400 * MIB; size += size / 2) {
            block = (char*)realloc(block, size);
            assert(malloc(2 * MIB) && strcmp(block, "start") == 0);
            block[size - 1] = 1;
          }
          assert(!realloc(block, 600 * MIB) && errno == ENOMEM);
          assert(strcmp((char*)realloc(block, 6), "start") == 0);
          rusage usage;
          getrusage(RUSAGE_SELF, &usage);
          printf("%ld\\n", usage.ru_maxrss / 1024);
        }
    """
    assert succeeded(ullage.run([program(ullage, source, "-w")], "--budget=450MiB")).result < 32


def test_a_c_program_gets_enomem_and_the_summary_explains_its_crash(ullage):
    source = """
        static char* load_table() { return (char*)memset(malloc(24 * MIB), 1, 24 * MIB); }
        int main() { for (;;) load_table(); }
    """
    outcome = ullage.run([program(ullage, source)], "--budget=64MiB", "--record=run.trace")
    assert outcome.status == -signal.SIGSEGV
    assert "`malloc` gave no memory for 24.0 MiB" in outcome.stderr
    assert "the crash below is most likely" in outcome.stderr
    assert "load_table in job" in outcome.stderr.partition("shows:")[2]
    sites = [each for each in read_trace(ullage.folder / "run.trace") if each.kind == "site"]
    assert [(each.file, each.function) for each in sites[-2:]] == [
        (str(ullage.folder / "job"), name) for name in ("main", "load_table")
    ]


NEW_AND_MALLOC = """
    #include <new>
    #include <vector>
    extern "C" __attribute__((weak)) int is_mine(void*);
    void fill_index(std::vector<char>& index) { index.resize(40 * MIB); }
    int main() {
      std::vector<char> first, second;
      fill_index(first);
      try {
        fill_index(second);
      } catch (const std::bad_alloc&) {
        puts("refused");
      }
      void* small = malloc(100);
      printf("%d %d\\n", is_mine && is_mine(small), is_mine && is_mine(new int));
      free(realloc(realloc(small, 2 * MIB), 50));
    }
"""


@pytest.mark.parametrize("is_preloaded", [False, True])
def test_new_is_held_to_the_budget_and_small_blocks_stay_where_they_were(ullage, is_preloaded):
    environment = {"LD_PRELOAD": str(library(ullage, "own.so", ALLOCATOR))} if is_preloaded else {}
    job = [program(ullage, NEW_AND_MALLOC, "-fPIC")]
    outcome = ullage.run(job, "--budget=64MiB", "--record=run.trace", environment=environment)
    assert succeeded(outcome).stdout == f"refused\n{is_preloaded:d} {is_preloaded:d}\n"
    assert "fill_index in job" in ullage.call("explain", "run.trace").stdout


@pytest.mark.parametrize("is_linked", [False, True], ids=["built-in", "linked"])
def test_a_program_with_its_own_malloc_keeps_it(ullage, is_linked):
    main = NEW_AND_MALLOC.replace('extern "C" __attribute__((weak)) int is_mine(void*);', "")
    if is_linked:
        own = library(ullage, "own.so", ALLOCATOR)
        job = program(ullage, NEW_AND_MALLOC, "-fPIC", "-Wl,--no-as-needed", own)
    else:
        job = program(ullage, ALLOCATOR + main, "-w")
    outcome = succeeded(ullage.run([job]))
    assert (outcome.stdout, outcome.summary["devices"]) == ("1 1\n", [])


@pytest.mark.parametrize("clears_options", [False, True])
def test_a_sanitizer_still_starts_and_still_guards_large_blocks(ullage, clears_options):
    source = "int main() { ((volatile char*)malloc(4 * MIB))[4 * MIB] = 1; }"
    job = [program(ullage, source, "-fsanitize=address", "-w")]
    outcome = ullage.run(["env", "-u", "ASAN_OPTIONS", *job] if clears_options else job)
    assert "heap-buffer-overflow" in outcome.stderr


def test_a_library_that_binds_to_glibc_itself_can_free_a_block_from_the_pool(ullage):
    plugin = """
        extern "C" void take_over(char* block) {
          assert(malloc_usable_size(block) >= 4 * MIB);
          block = (char*)realloc(block, 9 * MIB);
          assert(*block == 'x');
          free(block);
        }
    """
    source = """
        int main() {
          void* plugin = dlopen("plugin.so", RTLD_NOW | RTLD_DEEPBIND);
          ((void (*)(void*))dlsym(plugin, "take_over"))(memset(malloc(4 * MIB), 'x', 1));
          ((void (*)(void*))dlsym(dlopen("libc.so.6", RTLD_NOW), "free"))(malloc(9 * MIB));
          free(malloc(9 * MIB));
        }
    """
    library(ullage, "plugin.so", plugin)
    # Only the program's own RUNPATH finds the plug-in, so the loader must see who calls it.
    job = program(ullage, source, f"-Wl,--enable-new-dtags,-rpath,{ullage.folder}")
    assert succeeded(ullage.run([job])).pool["live_peak_bytes"] == 9 * MIB


@pytest.mark.parametrize("options", [(), ("--record=run.trace", "--budget=64MiB")])
def test_a_constructor_may_wait_for_a_thread_that_makes_the_first_large_block(ullage, options):
    plugin = """
        static void* work(void*) { return malloc(4 * MIB); }
        __attribute__((constructor)) static void start() {
          pthread_t thread;
          pthread_create(&thread, NULL, work, NULL);
          pthread_join(thread, NULL);
        }
    """
    library(ullage, "plugin.so", plugin)
    job = program(ullage, 'int main() { alarm(20); return !dlopen("./plugin.so", RTLD_NOW); }')
    assert succeeded(ullage.run([job], *options)).pool["allocations"] == 1


def test_a_fork_is_safe_beside_a_library_that_allocates_under_its_own_lock(ullage):
    source = """
        static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
        static void* held;
        static void renew() { free(held); held = malloc(3 * MIB); }
        static void* work(void*) {
          for (;;) { pthread_mutex_lock(&lock); renew(); pthread_mutex_unlock(&lock); usleep(10); }
        }
        int main() {
          alarm(60);
          auto after = [] { renew(); pthread_mutex_unlock(&lock); };
          pthread_atfork([] { pthread_mutex_lock(&lock); }, after, after);
          pthread_t thread;
          pthread_create(&thread, NULL, work, NULL);
          for (int count = 0, status = 0; count < 300; ++count) {
            if (fork() == 0) _exit(!malloc(2 * MIB));
            assert(wait(&status) > 0 && status == 0);
          }
          _exit(0);
        }
    """
    succeeded(ullage.run([program(ullage, source)]))


def test_the_hooks_ask_for_no_version_of_the_c_library(build):
    hooks = list((build / "lib" / "ullage").glob("libullage_hooks*.so"))
    assert len(hooks) == 2
    for path in hooks:
        assert re.findall(rb"GLIBC_2\.\d+", path.read_bytes()) == []


@pytest.mark.parametrize(
    "change",
    [
        "mprotect(block, 4 * MIB, PROT_READ)",
        "madvise(block, 4 * MIB, MADV_DONTFORK)",
        "madvise(block, 4 * MIB, MADV_WIPEONFORK)",
    ],
    ids=["read-only", "not-forked", "wiped"],
)
def test_what_was_done_to_a_freed_blocks_pages_does_not_reach_the_next(ullage, change):
    source = """
        int main() {
          char* block = (char*)valloc(4 * MIB);
          assert(CHANGE == 0);
          free(block);
          assert(memset(valloc(4 * MIB), 1, 4 * MIB) == block);
          int status;
          if (fork() == 0) _exit(block[MIB] != 1);
          return wait(&status) < 0 || status != 0;
        }
    """
    succeeded(ullage.run([program(ullage, source.replace("CHANGE", change), "-w")]))


def test_a_fork_may_record_while_other_threads_do(ullage):
    source = """
        static void* churn(void*) { for (;;) free(malloc(2 * MIB)); }
        int main() {
          pthread_t thread;
          for (int count = 0; count < 2; ++count) pthread_create(&thread, 0, churn, 0);
          int status = 0;
          for (int count = 0; count < 300 && status == 0; ++count) {
            if (fork() == 0) alarm(60), _exit(!malloc(2 * MIB));
            wait(&status);
          }
          _exit(status != 0);
        }
    """
    succeeded(ullage.run([program(ullage, source)], "--record=run.trace"))


def test_a_spilled_block_that_grows_in_small_steps_is_seldom_copied(ullage):
    source = """
        int main() {
          char* block = 0;
          int moves = 0;
          for (size_t size = 65536; size <= 48 * MIB; size += 65536) {
            char* grown = (char*)realloc(block, size);
            moves += grown != block && size > 16 * MIB;
            assert(!block || grown[size - 65537] == 1);
            (block = grown)[size - 1] = 1;
          }
          printf("%d\\n", moves);
        }
    """
    job = [program(ullage, source, "-w")]
    assert 0 < succeeded(ullage.run(job, "--budget=16MiB", "--spill")).result < 15


def test_a_program_with_one_thread_has_one_when_it_unshares(ullage):
    source = """
        int main() {
          for (int count = 0; count < 4; ++count) free(memset(malloc(64 * MIB), 1, 64 * MIB));
          printf("%d\\n", unshare(CLONE_THREAD));
        }
    """
    job = [program(ullage, source)]
    assert succeeded(ullage.run(job)).result == ullage.plain(job).result

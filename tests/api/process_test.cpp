// How a pool lives with the process around it: forks, exit, limits, and growth elsewhere.

#include <pthread.h>
#include <unistd.h>
#if defined(__linux__)
#include <sys/syscall.h>
#endif

#include <chrono>
#include <cstring>
#include <thread>

#include <ullage/ullage.hpp>

#include "support/child_process.hpp"
#include "support/matchers.hpp"
#include "support/system.hpp"

namespace ullage {
namespace {

using detail::kMiB;
using testing::passes_in_child;
using testing::process_memory;
using testing::set_limit;

Block filled(const Pool& pool, std::size_t size, char value = 1) {
  const Block block = pool.allocate(size).value();
  std::memset(block.data(), value, size);
  return block;
}

TEST(Fork, TheChildInheritsLiveBlocksAndNoIdlePages) {
  const Pool pool = Pool::create().value();
  const Block kept = filled(pool, 4 * kMiB, 'p');
  ASSERT_THAT(pool.deallocate(filled(pool, 8 * kMiB)), Succeeds());

  EXPECT_TRUE(passes_in_child([&] {
    EXPECT_EQ(pool.statistics().resident_bytes, 4 * kMiB);
    EXPECT_EQ(*static_cast<char*>(kept.data()), 'p');
    std::memset(kept.data(), 'c', kept.size());
    EXPECT_THAT(pool.deallocate(kept), Succeeds());
  }));
  EXPECT_EQ(*static_cast<char*>(kept.data()), 'p');
}

TEST(Fork, IsSafeWhileOtherThreadsAllocate) {
  // The budget keeps the watcher from starting: ThreadSanitizer forbids new threads in such a
  // child.
  const Pool pool = Pool::create({.budget_bytes = 14 * kMiB}).value();
  const auto churn = [&](const std::stop_token& stop, std::size_t size) {
    while (!stop.stop_requested()) {
      static_cast<void>(pool.deallocate(pool.allocate(size).value()));
    }
  };
  const std::jthread small(churn, 100);
  const std::jthread large(churn, 3 * kMiB);
  for (int fork = 0; fork < 100; ++fork) {
    ASSERT_TRUE(passes_in_child([&] {
      EXPECT_THAT(pool.deallocate(filled(pool, 100)), Succeeds());
      EXPECT_THAT(pool.deallocate(filled(pool, 2 * kMiB)), Succeeds());
      EXPECT_THAT(pool.check_invariants(), Succeeds());
    }));
  }
}

TEST(Exit, TheSharedPoolWorksAfterLaterStaticsHaveGone) {
  static Block block;
  EXPECT_TRUE(passes_in_child([] {
    // Registered before the pool exists, so it runs after anything that the pool registers.
    static_cast<void>(std::atexit([] {
      const Pool pool = Pool::of_process().value();
      const bool works = *static_cast<char*>(block.data()) == 1 && pool.deallocate(block).ok() &&
                         !pool.deallocate(block).ok() && pool.allocate(4 * kMiB).ok();
      std::_Exit(works ? 0 : 1);
    }));
    block = filled(Pool::of_process().value(), kMiB);
    std::exit(2);  // NOLINT(concurrency-mt-unsafe)
  }));
}

/// Ends the calling thread, with no unwinding through the test framework.
void end_this_thread() {
#if defined(__linux__)
  ::syscall(SYS_exit, 0);
#else
  ::pthread_exit(nullptr);
#endif
}

TEST(Exit, TheWatcherDoesNotKeepAFinishedProcessAlive) {
  SKIP_IF_SANITIZED();
  EXPECT_TRUE(passes_in_child([] {
    filled(Pool::of_process().value(), 32 * kMiB);
    end_this_thread();
  }));
}

TEST(Limits, UnderUlimitVThePoolUsesWhatThereIsAndLeavesTheRest) {
  SKIP_UNLESS_LINUX("ulimits");
  SKIP_IF_SANITIZED();
  EXPECT_TRUE(passes_in_child([] {
    set_limit(RLIMIT_AS, process_memory().addresses + 200 * kMiB);
    const Pool pool = Pool::create().value();
    filled(pool, 100);
    const std::size_t before = process_memory().addresses;
    const Block first = filled(pool, 20 * kMiB);
    // Time for a watching thread, if there were one, to reserve a heap of its own.
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    ASSERT_THAT(pool.deallocate(first), Succeeds());
    for (const std::size_t size : {100 * kMiB, 140 * kMiB, 180 * kMiB}) {
      ASSERT_THAT(pool.deallocate(filled(pool, size)), Succeeds());
    }
    EXPECT_THAT(pool.allocate(220 * kMiB),
                ::testing::AllOf(FailsWith(ErrorCode::out_of_memory, "address space"),
                                 FailsWith(ErrorCode::out_of_memory, "ulimit -v")));
    EXPECT_LT(process_memory().addresses, before + 8 * kMiB);
  }));
}

TEST(Limits, UnderUlimitDIdlePagesAreNeverInTheWay) {
  SKIP_UNLESS_LINUX("ulimits");
  SKIP_IF_SANITIZED();
  EXPECT_TRUE(passes_in_child([] {
    set_limit(RLIMIT_DATA, process_memory().writable + 100 * kMiB);
    const Pool pool = Pool::create().value();
    const Block first = filled(pool, 80 * kMiB);
    filled(pool, 2 * kMiB);
    EXPECT_THAT(pool.allocate(40 * kMiB), FailsWith(ErrorCode::out_of_memory, "ulimit -d"));
    ASSERT_THAT(pool.deallocate(first), Succeeds());
    filled(pool, 90 * kMiB);
    EXPECT_THAT(pool.check_invariants(), Succeeds());
  }));
}

TEST(Limits, UnderATightUlimitFreedMemoryIsMallocsAtOnce) {
  SKIP_UNLESS_LINUX("ulimits");
  SKIP_IF_SANITIZED();
  for (const auto resource : {RLIMIT_DATA, RLIMIT_AS}) {
    EXPECT_TRUE(passes_in_child([&] {
      const auto memory = process_memory();
      set_limit(resource, (resource == RLIMIT_AS ? memory.addresses : memory.writable) + 60 * kMiB);
      const Pool pool = Pool::create().value();
      ASSERT_THAT(pool.deallocate(filled(pool, 50 * kMiB)), Succeeds());
      EXPECT_EQ(std::vector<char>(50 * kMiB, 'x').back(), 'x');
    }));
  }
}

TEST(IdlePages, LeaveTheProcessWhenTrimmed) {
  SKIP_IF_SANITIZED();
  const Pool pool = Pool::create().value();
  const std::size_t before = process_memory().resident_anonymous;
  const Block block = filled(pool, 64 * kMiB);
  EXPECT_GT(process_memory().resident_anonymous, before + 60 * kMiB);
  ASSERT_THAT(pool.deallocate(block), Succeeds());
  pool.trim();
  EXPECT_LT(process_memory().resident_anonymous, before + 8 * kMiB);
}

TEST(IdlePages, GoBackWhenTheRestOfTheProcessGrows) {
  const Pool pool = Pool::create().value();
  const Block kept = filled(pool, 16 * kMiB, 'k');
  ASSERT_THAT(pool.deallocate(filled(pool, 64 * kMiB)), Succeeds());

  // The watcher is a thread, so keep growing until it has had its turn.
  std::vector<std::vector<char>> elsewhere;
  while (pool.statistics().idle_bytes > 0 && elsewhere.size() < 100) {
    elsewhere.emplace_back(8 * kMiB, 'x');
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  EXPECT_EQ(pool.statistics().resident_bytes, 16 * kMiB);
  EXPECT_EQ(*static_cast<char*>(kept.data()), 'k');
}

}  // namespace
}  // namespace ullage

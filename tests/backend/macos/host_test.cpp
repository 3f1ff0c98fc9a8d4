// The host code for macOS, on a double of its system calls.

#include <cstring>
#include <thread>

#include "backend/host/host_backend.hpp"
#include "backend/macos/darwin_double.hpp"
#include "pool/pool_core.hpp"
#include "support/busy_history.hpp"
#include "support/child_process.hpp"
#include "support/matchers.hpp"
#include "system/host_memory.hpp"
#include "system/outside_growth.hpp"

namespace ullage::detail {
namespace {

namespace darwin = testing::darwin;
using darwin::kPage;

class MacosHost : public ::testing::Test {
 protected:
  MacosHost() { darwin::machine() = {}; }
  ~MacosHost() override {
    EXPECT_THAT(backend.decommit(all), Succeeds());
    EXPECT_THAT(backend.release(all), Succeeds());
  }

  [[nodiscard]] Range part(Bytes offset, Bytes size) const {
    return Range::sized(all.begin + offset, size);
  }

  void commit_and_fill(Range range) {
    ASSERT_THAT(backend.commit(range), Succeeds());
    std::memset(to_pointer(range.begin), 1, range.size());
  }

  HostBackend backend;
  Range all = Range::sized(backend.reserve(64 * kMiB).value(), 64 * kMiB);
};

TEST_F(MacosHost, HasPagesOf16KiBThatDoNotMove) {
  EXPECT_EQ(backend.capabilities().small_page, 16 * kKiB);
  EXPECT_EQ(all.begin % backend.capabilities().large_page, 0U);
  EXPECT_FALSE(backend.capabilities().moves_pages);
  commit_and_fill(part(0, 2 * kMiB));
  EXPECT_EQ(backend.move(part(0, 2 * kMiB), all.begin + 2 * kMiB), MoveOutcome::refused);
  EXPECT_EQ(os::bytes_present(all), 2 * kMiB);
}

TEST_F(MacosHost, APartOfOneCommitGoesBackToTheMachine) {
  commit_and_fill(all);
  // Several, since the kernel declines an offer of pages from a mapping that has a hole.
  for (const Range hole : {part(2 * kMiB - kPage, 16 * kMiB), part(32 * kMiB, 2 * kMiB),
                           part(40 * kMiB + kPage, kPage)}) {
    const Bytes before = os::bytes_present(all);
    ASSERT_THAT(backend.decommit(hole), Succeeds());
    EXPECT_EQ(os::bytes_present(all), before - hole.size());
    EXPECT_EQ(darwin::orphaned_bytes(), 0U);
    EXPECT_EQ(*static_cast<char*>(to_pointer(hole.begin - 1)), 1);
    EXPECT_EQ(*static_cast<char*>(to_pointer(hole.end)), 1);
  }
}

TEST_F(MacosHost, PagesGoBackEvenIfTheirAddressesCannotBeClosed) {
  commit_and_fill(part(0, 8 * kMiB));
  darwin::machine().mappings_until_refusal = 0;
  ASSERT_THAT(backend.decommit(part(0, 6 * kMiB)), Succeeds());
  EXPECT_EQ(os::bytes_present(all), 2 * kMiB);
}

TEST_F(MacosHost, CompressedPagesAreStillHeld) {
  commit_and_fill(part(0, 3 * kPage));
  darwin::machine().pages_are_compressed = true;
  EXPECT_EQ(os::bytes_present(all), 3 * kPage);
}

TEST_F(MacosHost, OnlyGrowthOutsideThePoolIsReported) {
  SKIP_IF_SANITIZED();
  OutsideGrowth growth;
  EXPECT_EQ(growth.observe(os::memory_of(), 0), 0U);
  commit_and_fill(part(0, 32 * kMiB));
  const Range more = Range::sized(backend.reserve(kGiB).value(), kGiB);
  EXPECT_EQ(growth.observe(os::memory_of(), 32 * kMiB), 0U);
  ASSERT_THAT(backend.decommit(part(0, 32 * kMiB)), Succeeds());
  ASSERT_THAT(backend.release(more), Succeeds());
  EXPECT_EQ(growth.observe(os::memory_of(), 0), 0U);

  darwin::machine().mappings_until_refusal = 3;
  EXPECT_THAT(backend.commit(all), FailsWith(ErrorCode::out_of_memory, "can promise"));
  const std::vector<char> elsewhere(40 * kMiB, 'x');
  EXPECT_EQ(growth.observe(os::memory_of(), 0) / (4 * kMiB), 10U);
  EXPECT_EQ(elsewhere.back(), 'x');
}

TEST_F(MacosHost, MemoryThatWasTakenAndGivenBackIsNoLongerWritable) {
  SKIP_IF_SANITIZED();
  const Bytes before = os::memory_of().writable;
  const Range taken = os::take_memory(64 * kMiB).value();
  EXPECT_GT(os::memory_of().writable, before + 60 * kMiB);
  os::give_back_memory(taken);
  EXPECT_LT(os::memory_of().writable, before + 4 * kMiB);
}

TEST_F(MacosHost, APoolStaysWithinItsBudgetAndGivesEverythingBack) {
  PoolCore pool(backend, {.budget = {testing::kBusyBudget}});
  std::vector<Block> blocks;
  const auto allocate = [&](Bytes size) {
    if (const Result<Block, Refusal> block = pool.allocate({size})) {
      std::memset(block->data(), static_cast<char>(size), size);
      blocks.push_back(*block);
    }
  };
  const auto free = [&](std::size_t choice) {
    if (!blocks.empty()) {
      std::swap(blocks[choice % blocks.size()], blocks.back());
      const std::string_view contents(static_cast<char*>(blocks.back().data()),
                                      blocks.back().size());
      EXPECT_EQ(contents.find_first_not_of(static_cast<char>(contents.size())), contents.npos);
      pool.deallocate(blocks.back());
      blocks.pop_back();
    }
  };
  testing::play_busy_history(allocate, free, [&] { return pool.idle().trim(); });
  EXPECT_THAT(pool.inspect().check_invariants(), Succeeds());
  while (!blocks.empty()) {
    free(0);
  }
  pool.idle().trim();
  EXPECT_LE(pool.statistics().resident_peak_bytes, testing::kBusyBudget);
  EXPECT_EQ(pool.statistics().resident_bytes + darwin::orphaned_bytes(), 0U);
}

TEST_F(MacosHost, BothUlimitsBoundAddresses) {
  EXPECT_TRUE(testing::passes_in_child([&] {
    constexpr Bytes kHuge = Bytes{1} << 50;
    testing::set_limit(RLIMIT_AS, 2 * kHuge);
    testing::set_limit(RLIMIT_DATA, kHuge);
    EXPECT_EQ(os::address_limit(), kHuge);
    EXPECT_EQ(os::data_limit(), std::nullopt);
  }));
}

TEST_F(MacosHost, TakenAddressesAreNotReservedAgain) {
  EXPECT_EQ(os::reserve_if_unused(part(0, kPage)), EEXIST);
}

TEST_F(MacosHost, AThreadIsNotTheLastWhileAnotherLives) {
  std::thread([] { EXPECT_FALSE(os::has_only_threads(1)); }).join();
}

TEST_F(MacosHost, AvailableMemoryIsFreePlusInactive) {
  // Together the two counts overflow 32 bits.
  darwin::machine() = {.installed = Bytes{1} << 47, .free_pages = ~0U, .inactive_pages = 3};
  const HostMemory host = HostMemoryReader().read().value();
  EXPECT_EQ(host.total, Bytes{1} << 47);
  EXPECT_EQ(host.available, ((Bytes{1} << 32) + 2) * kPage);
  EXPECT_EQ(host.container_limit, std::nullopt);
  EXPECT_EQ(darwin::machine().host_port_references, 0);
}

TEST_F(MacosHost, FiguresThatTheSystemRefusesAreMissing) {
  EXPECT_FALSE(os::ProcessMemoryGauge(::getppid()).read().has_value());
  darwin::machine().answers = false;
  EXPECT_FALSE(HostMemoryReader().read().has_value());
  EXPECT_FALSE(os::ProcessMemoryGauge().read().has_value());
  EXPECT_EQ(darwin::machine().host_port_references, 0);
}

}  // namespace
}  // namespace ullage::detail

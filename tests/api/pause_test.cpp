// Pausing and resuming, on the host.

#include <cstring>
#include <thread>

#include <ullage/ullage.h>

#include "support/child_process.hpp"
#include "support/matchers.hpp"
#include "support/system.hpp"
#include "support/varied_block.hpp"

namespace ullage::testing {
namespace {

using detail::kMiB;

class Pause : public ::testing::Test {
 protected:
  const Pool pool = Pool::create({.budget_bytes = 14 * kMiB}).value();
};

TEST_F(Pause, GivesBackOnlyThatTagsMemoryAndKeepsItsContents) {
  const VariedBlock large = tagged_block("kv", pool, 6 * kMiB, 1);
  const VariedBlock small = tagged_block("kv", pool, 1000, 2);
  const VariedBlock other = tagged_block("weights", pool, 2 * kMiB, 3);
  const VariedBlock untagged(pool, 1000, 4);
  const std::uint64_t resident = pool.statistics().resident_bytes;

  const std::uint64_t released = pause("kv").value();
  EXPECT_GT(released, 6 * kMiB);
  EXPECT_EQ(pool.statistics().resident_bytes, resident - released);
  EXPECT_EQ(pool.statistics().paused_bytes, 6 * kMiB + 1000);
  EXPECT_TRUE(other.is_intact() && untagged.is_intact());
  EXPECT_THAT(pool.fill(small.block, std::byte{1}),
              FailsWith(ErrorCode::invalid_argument, "is paused; resume its tag first"));

  ASSERT_THAT(resume("kv"), Succeeds());
  EXPECT_TRUE(large.is_intact() && small.is_intact());
  EXPECT_EQ(pool.statistics().paused_bytes, 0U);
  EXPECT_THAT(pool.check_invariants(), Succeeds());
}

TEST_F(Pause, TheSystemGetsTheMemory) {
  SKIP_IF_SANITIZED();
  SKIP_UNLESS_LINUX("exact figures");
  const VariedBlock cache = tagged_block("kv", pool, 12 * kMiB);
  const std::uint64_t before = process_memory().resident();
  ASSERT_THAT(pause("kv", WhilePaused::discard), Succeeds());
  EXPECT_LT(process_memory().resident(), before - 11 * kMiB);
  ASSERT_THAT(resume("kv"), Succeeds());
  std::memset(cache.block.data(), 5, cache.block.size());
  EXPECT_TRUE(holds(pool, cache.block, 5));
}

TEST_F(Pause, RepeatsFreesAndNewBlocksAreHarmless) {
  const VariedBlock kept = tagged_block("kv", pool, 3 * kMiB, 1);
  const VariedBlock freed = tagged_block("kv", pool, 4 * kMiB, 2);
  ASSERT_THAT(resume("kv"), Succeeds());
  ASSERT_THAT(pause("kv"), Succeeds());
  EXPECT_EQ(pause("kv", WhilePaused::discard).value(), 0U);
  freed.free();
  const VariedBlock later = tagged_block("kv", pool, 2 * kMiB, 3);
  EXPECT_EQ(pause("kv").value(), 2 * kMiB);

  ASSERT_THAT(resume("kv"), Succeeds());
  ASSERT_THAT(resume("kv"), Succeeds());
  EXPECT_TRUE(kept.is_intact() && later.is_intact());
  EXPECT_EQ(pool.statistics().resident_bytes, 5 * kMiB);
}

TEST_F(Pause, AResumeThatDoesNotFitChangesNothingInAnyPool) {
  const Pool roomy = Pool::create().value();
  const VariedBlock elsewhere = tagged_block("kv", roomy, 2 * kMiB, 1);
  const VariedBlock small = tagged_block("kv", pool, 1000, 2);
  const VariedBlock large = tagged_block("kv", pool, 8 * kMiB, 3);
  ASSERT_THAT(pause("kv"), Succeeds());
  const VariedBlock rival(pool, 10 * kMiB, 4);

  EXPECT_THAT(resume("kv"), FailsWith(ErrorCode::out_of_memory, "cannot resume 'kv' on host"));
  EXPECT_EQ(roomy.statistics().resident_bytes, 0U);
  EXPECT_EQ(pool.statistics().paused_bytes, 8 * kMiB + 1000);
  EXPECT_TRUE(rival.is_intact());

  rival.free();
  ASSERT_THAT(resume("kv"), Succeeds());
  EXPECT_TRUE(elsewhere.is_intact() && small.is_intact() && large.is_intact());
}

TEST_F(Pause, TheSystemRefusingPartOfAResumeLosesNothing) {
  SKIP_IF_SANITIZED();
  SKIP_UNLESS_LINUX("ulimit -d");
  EXPECT_TRUE(passes_in_child([&] {
    const VariedBlock small = tagged_block("kv", pool, kMiB, 1);
    const VariedBlock large = tagged_block("kv", pool, 10 * kMiB, 2);
    ASSERT_THAT(pause("kv"), Succeeds());
    const SoftLimit limit(RLIMIT_DATA, process_memory().writable + 6 * kMiB);
    EXPECT_THAT(resume("kv"), FailsWith(ErrorCode::out_of_memory, "cannot resume 'kv'"));
    EXPECT_EQ(pool.statistics().resident_bytes, 0U);
    limit.lift();
    ASSERT_THAT(resume("kv"), Succeeds());
    EXPECT_TRUE(small.is_intact() && large.is_intact());
  }));
}

TEST_F(Pause, WithNoRoomOnTheDiskNothingIsPaused) {
  EXPECT_TRUE(passes_in_child([&] {
    const VariedBlock cache = tagged_block("kv", pool, 6 * kMiB);
    const SoftLimit limit(RLIMIT_FSIZE, kMiB);
    EXPECT_THAT(pause("kv"), FailsWith(ErrorCode::out_of_memory, "cannot pause 'kv' on host"));
    EXPECT_TRUE(cache.is_intact());
    limit.lift();
    ASSERT_THAT(pause("kv"), Succeeds());
    ASSERT_THAT(resume("kv"), Succeeds());
    EXPECT_TRUE(cache.is_intact());
  }));
}

TEST_F(Pause, AForkMayResumeItsOwnCopy) {
  const VariedBlock cache = tagged_block("kv", pool, 6 * kMiB);
  ASSERT_THAT(pause("kv"), Succeeds());
  EXPECT_TRUE(passes_in_child([&] {
    ASSERT_THAT(resume("kv"), Succeeds());
    EXPECT_TRUE(cache.is_intact());
    std::memset(cache.block.data(), 'c', cache.block.size());
    EXPECT_THAT(pause("kv"), Succeeds());
  }));
  ASSERT_THAT(resume("kv"), Succeeds());
  EXPECT_TRUE(cache.is_intact());
}

TEST_F(Pause, TheInnermostTagHoldsAndOnlyOnItsThread) {
  const ScopedTag outer("outer");
  static_cast<void>(tagged_block("inner", pool, 100));
  std::jthread([&] { EXPECT_THAT(pool.allocate(20), Succeeds()); }).join();
  ASSERT_THAT(pool.allocate(3), Succeeds());
  ASSERT_THAT(pause("outer"), Succeeds());
  EXPECT_EQ(pool.statistics().paused_bytes, 3U);
  ASSERT_THAT(pause("inner"), Succeeds());
  EXPECT_EQ(pool.statistics().paused_bytes, 103U);
}

TEST_F(Pause, ThreadsGoOnMeanwhile) {
  const VariedBlock cache = tagged_block("kv", pool, 2 * kMiB);
  const std::jthread other([&](const std::stop_token& stop) {
    for (unsigned seed = 0; !stop.stop_requested(); ++seed) {
      const VariedBlock own = tagged_block("own", pool, 5000, seed);
      EXPECT_TRUE(pause("own") && resume("own") && own.is_intact());
      own.free();
    }
  });
  for (int round = 0; round < 30; ++round) {
    ASSERT_TRUE(pause("kv") && resume("kv"));
  }
  EXPECT_TRUE(cache.is_intact());
}

TEST_F(Pause, TagsThatAreFreedWhilePausedLeaveNothingBehind) {
  for (int request = 0; request < 300; ++request) {
    const std::string tag = "request " + std::to_string(request);
    const VariedBlock cache = tagged_block(tag, pool, 1000);
    ASSERT_THAT(pause(tag), Succeeds());
    cache.free();
  }
  EXPECT_THAT(pool.check_invariants(), Succeeds());
}

TEST_F(Pause, TagsCannotTakeTheLanesThatSpillNeeds) {
  const Pool small = Pool::create({.budget_bytes = 2 * kMiB, .spill = SpillOptions{}}).value();
  for (int request = 0; request < 300; ++request) {
    const ScopedTag tag("request " + std::to_string(request));
    static_cast<void>(small.allocate(1));
  }
  EXPECT_THAT(small.allocate(4 * kMiB), Succeeds());
}

TEST_F(Pause, NoStreamHandleLeadsAPlainBlockIntoATagsLane) {
  tagged_block("kv", pool, 1000).free();
  ASSERT_THAT(pool.allocate(1000, {detail::to_pointer(detail::kUnlimited)}), Succeeds());
  ASSERT_THAT(pause("kv"), Succeeds());
  EXPECT_EQ(pool.statistics().paused_bytes, 0U);
}

TEST_F(Pause, AReclaimerMayMakeRoomByPausing) {
  const auto pause_the_cache = [](std::size_t /*wanted*/) { return pause("kv").ok(); };
  const Pool tight = Pool::create({.budget_bytes = 14 * kMiB, .reclaim = pause_the_cache}).value();
  static_cast<void>(tagged_block("kv", tight, 10 * kMiB));
  EXPECT_THAT(tight.allocate(10 * kMiB), Succeeds());
  EXPECT_FALSE(tight.allocate(10 * kMiB).ok());
}

TEST_F(Pause, AMistypedTagIsAnError) {
  EXPECT_THAT(pause("vk"), FailsWith(ErrorCode::invalid_argument, "never used the tag 'vk'"));
  EXPECT_THAT(resume("vk"), FailsWith(ErrorCode::invalid_argument, "never used the tag 'vk'"));
  EXPECT_THROW(ScopedTag(""), Error);
}

TEST_F(Pause, IsInTheCInterface) {
  const char* previous = "none";
  ASSERT_EQ(ullage_set_tag("kv", &previous), ULLAGE_OK);
  EXPECT_EQ(previous, nullptr);
  const VariedBlock cache(pool, 4 * kMiB);
  ASSERT_EQ(ullage_set_tag(nullptr, &previous), ULLAGE_OK);
  EXPECT_STREQ(previous, "kv");

  std::uint64_t released = 0;
  EXPECT_EQ(ullage_pause("kv", 1, &released), ULLAGE_OK);
  EXPECT_EQ(released, 4 * kMiB);
  EXPECT_EQ(ullage_resume(nullptr), ULLAGE_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(ullage_resume("kv"), ULLAGE_OK);
  EXPECT_TRUE(cache.is_intact());
}

}  // namespace
}  // namespace ullage::testing

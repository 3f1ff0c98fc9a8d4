#include "job/job_account.hpp"

#include <gtest/gtest.h>

#include "runtime/idle_decay.hpp"
#include "support/scratch_folder.hpp"

namespace ullage::detail {
namespace {

TEST(JobAccount, AProcessMustYieldOnlyWhenAnotherTakesItsTurn) {
  const testing::ScratchFolder folder;
  JobAccount first(folder.path());
  JobAccount second(folder.path());
  first.add(400 * kMiB);
  first.remove(400 * kMiB);
  EXPECT_EQ(first.room_for_idle_pages(), kUnlimited);
  second.add(300 * kMiB);
  EXPECT_EQ(first.room_for_idle_pages(), 100 * kMiB);

  // Once they have peaked together, the job needs room for both anyway.
  first.add(400 * kMiB);
  first.remove(400 * kMiB);
  EXPECT_EQ(first.room_for_idle_pages(), kUnlimited);
}

TEST(IdleDecay, NamesWhatWasIdleThroughAWholePeriod) {
  IdleDecay decay;
  const auto start = std::chrono::steady_clock::now();
  EXPECT_EQ(decay.observe(start, 500), 0U);
  EXPECT_EQ(decay.observe(start + IdleDecay::kPeriod / 2, 200), 0U);
  EXPECT_EQ(decay.observe(start + IdleDecay::kPeriod, 500), 200U);
  EXPECT_EQ(decay.observe(start + 2 * IdleDecay::kPeriod, 300), 300U);
}

}  // namespace
}  // namespace ullage::detail

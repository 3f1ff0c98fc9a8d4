#include "job/job_account.hpp"

#include <gtest/gtest.h>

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

}  // namespace
}  // namespace ullage::detail

#include "system/outside_growth.hpp"

#include <gtest/gtest.h>

namespace ullage::detail {
namespace {

/// A process in MiB: what is mapped and what is touched, outside its pool and in it.
struct Process {
  Bytes mapped = 300;
  Bytes touched = 200;
  Bytes pool = 600;
  Bytes pool_touched = 600;
  OutsideGrowth growth{};

  Bytes observe() {
    const os::ProcessMemory memory{.writable = (mapped + pool) * kMiB,
                                   .resident_anonymous = (touched + pool_touched) * kMiB};
    return growth.observe(memory, pool * kMiB) / kMiB;
  }
};

TEST(OutsideGrowth, APoolThatShrinksIsNoGrowthWhereWritableMemoryIsUnknown) {
  OutsideGrowth growth;
  EXPECT_EQ(growth.observe({.resident_anonymous = 800 * kMiB}, 600 * kMiB), 0U);
  EXPECT_EQ(growth.observe({.resident_anonymous = 300 * kMiB}, 100 * kMiB), 0U);
}

TEST(OutsideGrowth, ReportsANewMappingOnceAndBeforeItIsTouched) {
  Process process;
  EXPECT_EQ(process.observe(), 0U);
  process.mapped += 100;
  EXPECT_EQ(process.observe(), 100U);
  EXPECT_EQ(process.observe(), 0U);
}

TEST(OutsideGrowth, ReportsAnOldMappingBeingFilled) {
  Process process;
  process.observe();
  process.touched += 50;
  EXPECT_EQ(process.observe(), 50U);
}

TEST(OutsideGrowth, SmallStepsAddUp) {
  Process process;
  process.observe();
  process.mapped += 5;
  EXPECT_EQ(process.observe(), 0U);
  process.mapped += 5;
  EXPECT_EQ(process.observe(), 10U);
}

TEST(OutsideGrowth, ShrinkingEarnsNoCredit) {
  Process process;
  process.observe();
  process.mapped -= 100;
  process.touched -= 100;
  EXPECT_EQ(process.observe(), 0U);
  process.touched += 60;
  EXPECT_EQ(process.observe(), 60U);
}

TEST(OutsideGrowth, ThePoolsOwnGrowthIsNotReported) {
  Process process;
  process.observe();
  process.pool += 400;
  EXPECT_EQ(process.observe(), 0U);
  process.pool_touched += 400;
  EXPECT_EQ(process.observe(), 0U);
}

}  // namespace
}  // namespace ullage::detail

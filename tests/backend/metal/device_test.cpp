#include <ullage/timer.hpp>

#include "backend/metal/fixture.hpp"

namespace ullage::testing {
namespace {

using MetalDevice = OnMetal;

TEST_F(MetalDevice, IsDescribedWithNoQueueMade) {
  const DeviceInfo& info = gpu().info();
  EXPECT_EQ(info.backend, "metal");
  EXPECT_EQ(info.model, "Apple GPU double");
  EXPECT_EQ(info.driver, "macOS Version 14.5 (Build 23F79)");
  EXPECT_TRUE(info.unified);
  EXPECT_FALSE(info.is_cpu);
  EXPECT_THAT(gpu().memory(), Succeeds());
  EXPECT_THAT(metal_double::leaks(), ::testing::IsEmpty());
}

TEST_F(MetalDevice, SaysThatThereIsNone) {
  metal_double::configure("devices=0");
  EXPECT_THAT(Device::open("metal:0"), FailsWith(ErrorCode::unavailable, "Metal finds no GPU"));
}

TEST_F(MetalDevice, SaysThatTheSystemIsTooOld) {
  metal_double::configure("old_system=1");
  EXPECT_THAT(Device::open("metal:0"),
              FailsWith(ErrorCode::unavailable, "too old: Metal lacks hasUnifiedMemory"));
}

TEST_F(MetalDevice, IsLeftOutIfItReportsNoMemory) {
  metal_double::configure("total_bytes=0");
  EXPECT_THAT(Device::open("metal:0"), FailsWith(ErrorCode::unavailable, "reports no memory"));
}

TEST_F(MetalDevice, CountsTheWorkingSetAndTheRestOfTheProcess) {
  metal_double::configure("unified=0,total_bytes=100MiB");
  const auto foreign = metal_client::new_buffer(native_gpu(), 3 * kMiB, metal_client::kPrivate);
  const Pool pool = make_pool();
  ASSERT_THAT(pool.allocate(20 * kMiB), Succeeds());

  EXPECT_FALSE(gpu().info().unified);
  const DeviceMemory memory = gpu().memory().value();
  EXPECT_EQ(memory.total_bytes, 100 * kMiB);
  EXPECT_EQ(memory.live_bytes, 20 * kMiB);
  EXPECT_EQ(memory.rest_of_process_bytes, 3 * kMiB);
  EXPECT_EQ(memory.free_bytes, std::nullopt);
}

TEST_F(MetalDevice, TimesOnlyTheWorkBetweenTwoMarks) {
  const Pool pool = make_pool();
  const HeldStream stream = gpu().create_stream().value();
  const Block block = pool.allocate(kKiB, stream).value();
  launch(pool, block, 1, stream);
  const DeviceTimer timer = DeviceTimer::start(gpu(), stream).value();
  launch(pool, block, 2, stream);
  launch(pool, block, 3, stream);
  ASSERT_THAT(timer.stop(), Succeeds());
  launch(pool, block, 4, stream);
  // On the double each pass takes a millisecond, and the second mark is one.
  EXPECT_NEAR(timer.seconds().value(), 0.003, 1e-9);
}

TEST_F(MetalDevice, WorksInAVirtualMachineThoughItGivesNoTimes) {
  metal_double::configure("paravirtual=1");
  const Pool pool = make_pool();
  const Block block = pool.allocate(kKiB).value();
  const DeviceTimer timer = DeviceTimer::start(gpu()).value();
  ASSERT_THAT(pool.fill(block, std::byte{1}), Succeeds());
  ASSERT_THAT(timer.stop(), Succeeds());
  EXPECT_THAT(timer.seconds(), FailsWith(ErrorCode::unavailable, "does not say when"));
  EXPECT_TRUE(holds(pool, block, 1));
}

}  // namespace
}  // namespace ullage::testing

#include <chrono>
#include <thread>

#include <ullage/timer.hpp>

#include "backend/conformance/fixture.hpp"
#include "support/child_process.hpp"

namespace ullage::testing {
namespace {

TEST_P(Conformance, ATimerIsReadOnlyAfterItsOneStop) {
  for (const Stream on : {Stream{}, Stream(stream)}) {
    const DeviceTimer timer = DeviceTimer::start(device, on).value();
    const Block block = pool.allocate(8 * kMiB, on).value();
    ASSERT_THAT(pool.fill(block, std::byte{1}, on), Succeeds());
    EXPECT_FALSE(timer.is_ready().value());
    EXPECT_THAT(timer.seconds(), FailsWith(ErrorCode::invalid_argument, "call stop first"));

    ASSERT_THAT(DeviceTimer(timer).stop(), Succeeds());
    EXPECT_THAT(timer.stop(), FailsWith(ErrorCode::invalid_argument, "already been stopped"));
    const double seconds = timer.seconds().value();
    EXPECT_GE(seconds, 0);
    EXPECT_TRUE(timer.is_ready().value());
    EXPECT_EQ(timer.seconds().value(), seconds);
    EXPECT_TRUE(holds(pool, block, 1, other));
  }
}

TEST_P(Conformance, ATimerBecomesReadyWithNobodyWaitingAndOutlivesItsStream) {
  std::optional doomed = device.create_stream().value();
  const DeviceTimer timer = DeviceTimer::start(device, *doomed).value();
  allocate_and_write(kMiB, 1, *doomed);
  ASSERT_THAT(timer.stop(), Succeeds());
  doomed.reset();
  while (!timer.is_ready().value()) {
    std::this_thread::yield();
  }
  EXPECT_THAT(timer.seconds(), Succeeds());
}

TEST_P(Conformance, ATimerMayBeDroppedWithItsMarksQueued) {
  for (int round = 0; round < 20; ++round) {
    allocate_and_write(kMiB, round, stream);
    ASSERT_THAT(DeviceTimer::start(device, stream)->stop(), Succeeds());
  }
  EXPECT_THAT(device.synchronize(stream), Succeeds());
}

TEST(HostTimer, FollowsTheSteadyClockEvenThroughAFork) {
  const Device host = Device::open("host").value();
  EXPECT_TRUE(host.info().is_cpu);
  const auto before = std::chrono::steady_clock::now();
  const DeviceTimer timer = DeviceTimer::start(host).value();
  std::this_thread::sleep_for(std::chrono::milliseconds(2));
  EXPECT_TRUE(passes_in_child([&] {
    ASSERT_THAT(timer.stop(), Succeeds());
    const std::chrono::duration<double> around = std::chrono::steady_clock::now() - before;
    EXPECT_GE(timer.seconds().value(), 0.002);
    EXPECT_LE(timer.seconds().value(), around.count());
  }));
}

}  // namespace
}  // namespace ullage::testing

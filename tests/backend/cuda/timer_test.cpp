#include <thread>

#include <ullage/timer.hpp>

#include "backend/cuda/fixture.hpp"
#include "support/child_process.hpp"

namespace ullage::testing {
namespace {

using TimerOnCuda = OnCuda;

TEST_F(TimerOnCuda, CountsOnlyTheWorkBetweenItsMarksAndWaitsForNoMore) {
  use();
  EXPECT_FALSE(gpu().info().is_cpu);
  const Pool pool = make_pool();
  const HeldStream stream = gpu().create_stream().value();
  const Block block = pool.allocate(kMiB, stream).value();
  launch(block, stream);
  const DeviceTimer timer = DeviceTimer::start(gpu(), stream).value();
  launch(block, stream);
  launch(block, stream);
  ASSERT_THAT(timer.stop(), Succeeds());
  launch(block, stream);
  EXPECT_EQ(cuda_double::pending_work(native(stream)), 4U);

  EXPECT_THAT(timer.is_ready(), Succeeds());
  EXPECT_EQ(cuda_double::calls("cuEventSynchronize"), 0U);

  // On the double, each kernel takes a millisecond.
  EXPECT_DOUBLE_EQ(timer.seconds().value(), 0.002);
  EXPECT_EQ(cuda_double::pending_work(native(stream)), 1U);
}

TEST_F(TimerOnCuda, WorksOnTheOldestDriverAndGivesBackItsEvents) {
  cuda_double::configure("driver_version=12000");
  std::optional timer = DeviceTimer::start(gpu(1)).value();
  ASSERT_THAT(timer->stop(), Succeeds());
  EXPECT_EQ(timer->seconds().value(), 0);
  timer.reset();
  EXPECT_THAT(cuda_double::leaks(), IsEmpty());
}

TEST_F(TimerOnCuda, RefusesToMarkACaptureAndLeavesItWhole) {
  use();
  const AnyStream stream = raw_stream(CU_STREAM_DEFAULT);
  const DeviceTimer running = DeviceTimer::start(gpu(), *stream).value();
  const DeviceTimer stopped = DeviceTimer::start(gpu(), *stream).value();
  ASSERT_THAT(stopped.stop(), Succeeds());

  ASSERT_CUDA(cuStreamBeginCapture(native(*stream), CU_STREAM_CAPTURE_MODE_GLOBAL));
  const auto refused = FailsWith(ErrorCode::invalid_argument, "time the graph's launch");
  EXPECT_THAT(DeviceTimer::start(gpu(), *stream), refused);
  EXPECT_THAT(DeviceTimer::start(gpu()), refused);
  EXPECT_THAT(running.stop(), refused);
  EXPECT_TRUE(stopped.is_ready().value());
  EXPECT_THAT(stopped.seconds(), Succeeds());
  CUgraph graph = nullptr;
  ASSERT_CUDA(cuStreamEndCapture(native(*stream), &graph));
  ASSERT_CUDA(cuGraphDestroy(graph));

  EXPECT_THAT(running.stop(), Succeeds());
}

TEST_F(TimerOnCuda, StopsOnlyOnTheStreamWhereItStarted) {
  use();
  EXPECT_THAT(DeviceTimer::start(gpu(1), *raw_stream()),
              FailsWith(ErrorCode::invalid_argument, "another device"));

  const DeviceTimer orphan = DeviceTimer::start(gpu(), gpu().create_stream().value()).value();
  EXPECT_THAT(orphan.stop(), FailsWith(ErrorCode::invalid_argument, "has been let go"));

  const DeviceTimer timer = DeviceTimer::start(gpu(), Stream{CU_STREAM_PER_THREAD}).value();
  std::thread([&] {
    EXPECT_THAT(timer.stop(), FailsWith(ErrorCode::invalid_argument, "names another stream"));
  }).join();
  EXPECT_THAT(timer.stop(), Succeeds());
}

TEST_F(TimerOnCuda, AFailedStopMayBeTriedAgainAndAFaultIsReported) {
  loses_device = true;
  const DeviceTimer timer = DeviceTimer::start(gpu()).value();
  cuda_double::fail("cuEventCreate", CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_THAT(timer.stop(), FailsWith(ErrorCode::out_of_memory, "cuEventCreate"));
  ASSERT_THAT(timer.stop(), Succeeds());

  cuda_double::raise_sticky_error(0, CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_THAT(timer.is_ready(), FailsWith(ErrorCode::device_lost, "earlier work"));
  EXPECT_THAT(timer.seconds(), FailsWith(ErrorCode::device_lost, "earlier work"));
}

TEST_F(TimerOnCuda, NeverCallsTheDriverInAForkedChild) {
  const Device device = gpu();
  std::optional timer = DeviceTimer::start(device).value();
  EXPECT_TRUE(passes_in_child([&] {
    const std::uint64_t calls = cuda_double::calls();
    const auto forked = FailsWith(ErrorCode::unavailable, "after a fork");
    EXPECT_THAT(DeviceTimer::start(device), forked);
    EXPECT_THAT(timer->stop(), forked);
    EXPECT_THAT(timer->is_ready(), forked);
    EXPECT_THAT(timer->seconds(), forked);
    timer.reset();
    EXPECT_EQ(cuda_double::calls(), calls);
  }));
}

}  // namespace
}  // namespace ullage::testing

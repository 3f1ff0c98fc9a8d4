#include <chrono>
#include <thread>

#include <ullage/timer.hpp>

#include "doubles/opencl/control.hpp"
#include "support/matchers.hpp"

namespace ullage::testing {
namespace {

/// Stands for work of any length: it holds a queue back until it is told to finish.
class Blocker {
 public:
  Blocker(cl_context context, cl_command_queue queue)
      : event_(clCreateUserEvent(context, nullptr)) {
    EXPECT_EQ(clEnqueueBarrierWithWaitList(queue, 1, &event_, nullptr), CL_SUCCESS);
  }
  Blocker(const Blocker&) = delete;
  Blocker& operator=(const Blocker&) = delete;
  ~Blocker() { clReleaseEvent(event_); }

  void finish() { EXPECT_EQ(clSetUserEventStatus(event_, CL_COMPLETE), CL_SUCCESS); }

 private:
  cl_event event_;
};

class TimerOnOpenCl : public ::testing::Test {
 protected:
  using Clock = std::chrono::steady_clock;

  void SetUp() override {
    if (opencl_double::calls() > 0) {
      GTEST_SKIP() << "a process loads its driver once, so run these with ctest";
    }
  }

  void TearDown() override { EXPECT_THAT(opencl_double::take_violations(), ::testing::IsEmpty()); }

  static Device device() { return Device::open("opencl:0").value(); }

  /// Times a caller's own queue. A call that waited for a blocker would hang.
  static void check_timing(cl_command_queue_properties properties) {
    constexpr std::chrono::milliseconds kWork(20);
    auto* context = static_cast<cl_context>(device().native_context().value());
    cl_platform_id platform = nullptr;
    cl_device_id id = nullptr;
    clGetPlatformIDs(1, &platform, nullptr);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &id, nullptr);
    cl_command_queue queue = clCreateCommandQueue(context, id, properties, nullptr);

    Blocker earlier(context, queue);
    const DeviceTimer timer = DeviceTimer::start(device(), Stream{queue}).value();
    Blocker timed(context, queue);
    ASSERT_THAT(timer.stop(), Succeeds());
    Blocker later(context, queue);
    std::this_thread::sleep_for(kWork);

    const Clock::time_point before = Clock::now();
    earlier.finish();
    while (opencl_double::pending_callbacks() > 1) {
      std::this_thread::yield();
    }
    std::this_thread::sleep_for(kWork);
    EXPECT_FALSE(timer.is_ready().value());
    timed.finish();
    const std::chrono::duration<double> measured(timer.seconds().value());

    // The device's clock may run at a slightly different rate.
    EXPECT_GE(measured, kWork * 0.9);
    EXPECT_LE(measured, (Clock::now() - before) * 1.1);
    later.finish();
    clFinish(queue);
    clReleaseCommandQueue(queue);
  }
};

TEST_F(TimerOnOpenCl, CountsOnlyTheWorkBetweenItsMarksAndWaitsForNoMore) {
  check_timing(0);
}

TEST_F(TimerOnOpenCl, CountsOnlyTheWorkBetweenItsMarksOnAQueueWithProfiling) {
  check_timing(CL_QUEUE_PROFILING_ENABLE);
}

TEST_F(TimerOnOpenCl, ReportsFailedCallsAndFailedWork) {
  opencl_double::fail("clSetEventCallback", CL_OUT_OF_HOST_MEMORY);
  EXPECT_THAT(DeviceTimer::start(device()), FailsWith(ErrorCode::out_of_memory, "Callback"));

  const DeviceTimer timer = DeviceTimer::start(device()).value();
  opencl_double::fail_at_completion("clEnqueueMarkerWithWaitList", CL_OUT_OF_RESOURCES);
  ASSERT_THAT(timer.stop(), Succeeds());
  EXPECT_THAT(timer.seconds(), FailsWith(ErrorCode::system, "queued work failed"));
}

using OpenClDeviceType = TimerOnOpenCl;

TEST_F(OpenClDeviceType, PoclIsAProcessor) {
  EXPECT_TRUE(device().info().is_cpu);
}

TEST_F(OpenClDeviceType, AGpuIsNotAProcessor) {
  opencl_double::configure("discrete=1");
  EXPECT_FALSE(device().info().is_cpu);
}

}  // namespace
}  // namespace ullage::testing
